// Runs first in a job's Node. It provides the large values, a stand-in for a missing sendNotify,
// the packages and QLAPI, and then runs the user's hook. It also runs in a script's npm.

const fs = require("fs");
const Module = require("module");
const path = require("path");
const { keepCommonJsWorking, providePackagesToImport } = require("./module_loading.js");

// Whether `task` started this process for its script. Threads load this file again.
const isFirst = Boolean(process.env.QL3_FIRST);
delete process.env.QL3_FIRST;

// Adds the values that `task` could not export to process.env.
function readLargeValues() {
  const descriptor = process.env.QL3_VALUES_FD;
  if (!descriptor) {
    return;
  }
  delete process.env.QL3_VALUES_FD;
  let pairs;
  try {
    pairs = fs.readFileSync(Number(descriptor), "utf8").split("\0").slice(0, -1);
  } catch {
    return; // A program between `task` and us has closed it.
  }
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
    const resolve = () => resolveFilename.call(this, request, ...rest);
    // Node quotes the line that threw last, so no other module's error may be thrown from here.
    if (!/(^|\/)sendNotify(\.js)?$/.test(request)) {
      return resolve();
    }
    try {
      return resolve();
    } catch {
      const usersCopy = path.join(process.env.dir_scripts, "sendNotify.js");
      return fs.existsSync(usersCopy) ? usersCopy : path.join(__dirname, "sendNotify.js");
    }
  };
}

// Returns where the job's agent listens, the line to send it first, and what it must answer.
function findAgent() {
  const { QL3_KEY: key, QL3_PORT: port, QL3_SOCKET: socket } = process.env;
  if (!port) {
    // Release 0.1.0 started this job.
    return { address: { path: `\0${socket}` }, password: key, proof: "" };
  }
  const half = key.length / 2;
  const address = { host: "127.0.0.1", port: Number(port) };
  return { address, password: key.slice(0, half), proof: `${key.slice(half)}\n` };
}

// Makes one call, as ql3/qinglong/call_server.py describes it.
async function exchange(request) {
  const { address, password, proof } = findAgent();
  const connection = require("net").connect(address).setEncoding("utf8");
  connection.write(`${password}\n`);
  let received = "";
  let isSent = false;
  const sendOnceProven = () => {
    if (!isSent && received === proof) {
      connection.write(`${request}\n`);
      isSent = true;
    }
  };
  sendOnceProven();
  for await (const chunk of connection) {
    received += chunk;
    sendOnceProven();
    if (!isSent && !proof.startsWith(received)) {
      break;
    }
  }
  if (!isSent) {
    throw new Error("ql3 does not answer; QLAPI works only while the job runs");
  }
  return JSON.parse(received.slice(proof.length));
}

// Calls take turns, so that they keep their order and never fill the port's queue.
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

// Has a sandboxed npm install into the job's folder. npm takes the nearest folder that has
// node_modules or package.json, and would climb to the top of the scripts, which it cannot write.
function keepNpmInFolder() {
  const program = path.basename(process.argv[1] ?? "");
  if (!process.env.QL3_SANDBOXED || !/^p?npm(-cli)?(\.c?js)?$/.test(program)) {
    return;
  }
  const top = fs.realpathSync(path.dirname(process.env.dir_config));
  let folder = process.cwd();
  for (; folder.startsWith(`${top}/`); folder = path.dirname(folder)) {
    if (["package.json", "node_modules"].some((name) => fs.existsSync(path.join(folder, name)))) {
      return;
    }
  }
  if (folder === top) {
    try {
      fs.mkdirSync("node_modules");
    } catch {
      // npm says itself that it cannot write here, if it has to.
    }
  }
}

// Runs task_before.js, but only in the process that `task` started.
function runHook() {
  if (!isFirst) {
    return;
  }
  const hook = path.join(process.env.dir_config, "task_before.js");
  if (!fs.existsSync(hook)) {
    return;
  }
  const reportEarlyEnd = () =>
    console.error("task: the job ended in task_before.js, so its command did not run");
  process.on("exit", reportEarlyEnd);
  try {
    require(hook);
  } catch (error) {
    console.error("task: task_before.js failed. The script runs all the same.\n", error);
  }
  process.off("exit", reportEarlyEnd);
}

readLargeValues();
provideSendNotify();
keepCommonJsWorking();
providePackagesToImport({ isFirst });
provideApi();
keepNpmInFolder();
runHook();
