// `require("./sendNotify")`, as 2.x scripts expect it.

const { spawnSync } = require("child_process");

async function sendNotify(title, content, overrides = {}) {
  const env = Object.fromEntries(Object.entries(process.env).filter(([, value]) => value.length <= 32768));
  const input = JSON.stringify([title ?? "", content ?? "", { ...overrides }]);
  const stdio = ["pipe", "inherit", "inherit"];
  const { error } = spawnSync(process.env.QL3_PYTHON, ["-I", "-m", "ql3.qinglong.push"], { input, env, stdio });
  if (error) console.error(`notify: ${error.message}`);
}

module.exports = { sendNotify };
