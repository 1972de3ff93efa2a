// Runs first in a job's Node. It provides the large values, a stand-in for a missing sendNotify,
// and QLAPI, and then runs the user's hook.

const fs = require("fs");
const Module = require("module");
const path = require("path");

// Adds the values that `task` could not export to process.env.
function readLargeValues() {
  const descriptor = process.env.QL3_VALUES_FD;
  if (!descriptor) {
    return;
  }
  const pairs = fs.readFileSync(Number(descriptor), "utf8").split("\0").slice(0, -1);
  delete process.env.QL3_VALUES_FD;
  // They are not enumerable, since a child process that inherited them could not start.
  // Only a plain object can hold such properties.
  process.env = { ...process.env };
  for (const pair of pairs) {
    const separator = pair.indexOf("=");
    const name = pair.slice(0, separator);
    const value = pair.slice(separator + 1);
    Object.defineProperty(process.env, name, { value, writable: true, configurable: true });
  }
}

// Resolves a sendNotify that is not found to the one among the scripts, or else to ours.
function provideSendNotify() {
  const resolveFilename = Module._resolveFilename;
  Module._resolveFilename = function (request, ...rest) {
    try {
      return resolveFilename.call(this, request, ...rest);
    } catch (error) {
      if (!/(^|\/)sendNotify(\.js)?$/.test(request)) {
        throw error;
      }
      const usersCopy = path.join(process.env.dir_scripts, "sendNotify.js");
      return fs.existsSync(usersCopy) ? usersCopy : path.join(__dirname, "sendNotify.js");
    }
  };
}

// Makes one call, on a connection of its own: the job's key, then a line of JSON each way.
async function exchange(request) {
  const answer = await new Promise((resolve, reject) => {
    const connection = require("net").connect(`\0${process.env.QL3_SOCKET}`);
    const chunks = [];
    connection.on("data", (chunk) => chunks.push(chunk));
    connection.on("error", reject);
    connection.on("close", () => resolve(Buffer.concat(chunks)));
    connection.write(`${process.env.QL3_KEY}\n${request}\n`);
  });
  return JSON.parse(answer);
}

// Calls take turns. Node does not wait at a socket whose queue is full, so many at once would fail.
let latestCall = Promise.resolve();

async function call(name, argument) {
  const request = JSON.stringify([name, argument]);
  const send = () => exchange(request);
  latestCall = latestCall.then(send, send);
  return latestCall;
}

function provideApi() {
  const api = {
    notify: (...words) => require("./sendNotify.js").sendNotify(...words),
    close() {},
  };
  for (const name of (process.env.QL3_API ?? "").split(" ")) {
    api[name] = (argument) => call(name, argument);
  }
  globalThis.QLAPI = api;
}

// Runs task_before.js, but only in the process that `task` started.
function runHook() {
  if (!process.env.QL3_FIRST) {
    return;
  }
  delete process.env.QL3_FIRST;
  const hook = path.join(process.env.dir_config, "task_before.js");
  if (fs.existsSync(hook)) {
    require(hook);
  }
}

readLargeValues();
provideSendNotify();
provideApi();
runHook();
