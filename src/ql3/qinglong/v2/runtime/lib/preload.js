// Runs first in a job's Node: large values, a stand-in for a missing sendNotify, QLAPI, then the user's hook.

const fs = require("fs");
const Module = require("module");
const path = require("path");

if (process.env.QL3_VALUES_FD) {
  const pairs = fs.readFileSync(Number(process.env.QL3_VALUES_FD), "utf8").split("\0").slice(0, -1);
  delete process.env.QL3_VALUES_FD;
  // Not enumerable, since a child process that inherited them could not start.
  process.env = { ...process.env };
  for (const pair of pairs) {
    const name = pair.slice(0, pair.indexOf("="));
    Object.defineProperty(process.env, name, { value: pair.slice(name.length + 1), writable: true, configurable: true });
  }
}

const resolve = Module._resolveFilename;
Module._resolveFilename = function (request, ...rest) {
  try {
    return resolve.call(this, request, ...rest);
  } catch (error) {
    if (!/(^|\/)sendNotify(\.js)?$/.test(request)) throw error;
    const own = path.join(process.env.dir_scripts, "sendNotify.js");
    return fs.existsSync(own) ? own : path.join(__dirname, "sendNotify.js");
  }
};

// Each call has a connection of its own: the job's key, then a line of JSON each way.
function exchange(line) {
  return new Promise((resolve, reject) => {
    const connection = require("net").connect(`\0${process.env.QL3_SOCKET}`);
    const chunks = [];
    connection.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
    connection.on("close", () => resolve(Buffer.concat(chunks)));
    connection.write(`${process.env.QL3_KEY}\n${line}\n`);
  }).then(JSON.parse);
}

// Calls take turns. Node does not wait at a socket whose queue is full, so many at once would fail.
let last = Promise.resolve();
async function call(name, argument) {
  const send = exchange.bind(null, JSON.stringify([name, argument]));
  return (last = last.then(send, send));
}

globalThis.QLAPI = {
  notify: (...words) => require("./sendNotify.js").sendNotify(...words),
  ...Object.fromEntries((process.env.QL3_API ?? "").split(" ").map((name) => [name, call.bind(null, name)])),
  close() {},
};

if (process.env.QL3_FIRST) {
  delete process.env.QL3_FIRST;
  const hook = path.join(process.env.dir_config, "task_before.js");
  if (fs.existsSync(hook)) require(hook);
}
