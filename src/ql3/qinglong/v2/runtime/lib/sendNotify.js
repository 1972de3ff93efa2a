// `require("./sendNotify")`, as 2.x scripts expect it.

const { spawnSync } = require("child_process");
const fs = require("fs");

const LARGEST_EXPORTED_VALUE = 32768;

// Returns a value as valid text without NUL, which ends a field of the messages file.
function clean(value) {
  const text = String(value ?? "").replace(/\0/g, "");
  return Buffer.from(text).toString();
}

function isSkipped(title) {
  const skippedTitles = (process.env.SKIP_PUSH_TITLE ?? "").split(/\r?\n/);
  return title !== "" && skippedTitles.includes(title);
}

function exportableEnvironment() {
  const entries = Object.entries(process.env);
  return Object.fromEntries(
    entries.filter(([, value]) => String(value).length <= LARGEST_EXPORTED_VALUE),
  );
}

// Sends a message to the services that push variables name.
function push(title, content, options) {
  const { error } = spawnSync(process.env.QL3_PYTHON, ["-I", "-m", "ql3.qinglong.push"], {
    input: JSON.stringify([title, content, { ...options }, "node"]),
    env: exportableEnvironment(),
    stdio: ["pipe", "inherit", "inherit"],
  });
  if (error) {
    console.error(`notify: push variables were not used: ${error.message}`);
  }
}

// Sends a message to the Project's channels and the push services. A title alone is a message.
// `options` are push variables, or further fields of the message such as `url`.
async function sendNotify(rawTitle, rawContent, options = {}) {
  const title = clean(rawTitle);
  const content = clean(rawContent);
  if (!(title || content) || isSkipped(title)) {
    return;
  }
  // The supervisor masks these, and the daemon sends them when the job ends.
  fs.appendFileSync(process.env.QL3_MESSAGES, `${title}\0${content || title}\0`);
  push(title, content, options);
}

module.exports = { sendNotify };
