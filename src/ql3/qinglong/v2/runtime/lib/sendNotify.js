// `require("./sendNotify")`, as 2.x scripts expect it.

const { spawnSync } = require("child_process");
const fs = require("fs");

async function sendNotify(title, content, overrides = {}) {
  [title, content] = [title, content].map((text) => Buffer.from(String(text ?? "").replace(/\0/g, "")).toString());
  if (!content || (title && process.env.SKIP_PUSH_TITLE?.split("\n").includes(title))) return;
  // The supervisor masks these, and the daemon sends them when the job ends.
  fs.appendFileSync(process.env.QL3_MESSAGES, `${title}\0${content}\0`);
  const env = Object.fromEntries(Object.entries(process.env).filter(([, value]) => String(value).length <= 32768));
  const input = JSON.stringify([title, content, { ...overrides }]);
  const stdio = ["pipe", "inherit", "inherit"];
  const { error } = spawnSync(process.env.QL3_PYTHON, ["-I", "-m", "ql3.qinglong.push"], { input, env, stdio });
  if (error) console.error(`notify: push variables were not used: ${error.message}`);
}

module.exports = { sendNotify };
