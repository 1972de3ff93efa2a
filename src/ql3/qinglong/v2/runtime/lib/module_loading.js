// Keeps a user's package.json and node_modules from changing how unrelated scripts load.

const fs = require("fs");
const Module = require("module");
const path = require("path");

const PACKAGES = ".ql3-packages/npm/node_modules";
const COMMON_JS_NAMES = ["exports", "require", "module", "__filename", "__dirname"];

// Returns the nearest folder that has a package.json, if that makes its .js files ES modules.
function moduleScope(start) {
  for (let folder = start; !folder.endsWith("/node_modules"); folder = path.dirname(folder)) {
    try {
      const { type } = JSON.parse(fs.readFileSync(path.join(folder, "package.json"), "utf8"));
      return type === "module" ? folder : undefined;
    } catch (error) {
      if (!error.code || folder === "/") {
        return undefined;
      }
    }
  }
  return undefined;
}

function parsesAsCommonJs(source) {
  try {
    require("vm").compileFunction(source, COMMON_JS_NAMES);
    return true;
  } catch {
    return false;
  }
}

// Tells whether a file is the sendNotify.js of ql3/deployment/notify_forwarders.py. Among ES
// modules it is one too, which `require` cannot load before Node 20.19.
function isForwarder(file) {
  return (
    path.basename(file) === "sendNotify.js" &&
    fs.readFileSync(file, "utf8").startsWith("// Written by ql3.")
  );
}

// Keeps CommonJS scripts working below a package.json with "type": "module" that lies at the top
// of the scripts or above it. Such a file was written for some scripts, but Node applies it to all.
function keepCommonJsWorking() {
  const { dir_config: config, dir_scripts: scripts } = process.env;
  if (!config || !scripts) {
    return;
  }
  const top = realPath(path.dirname(config));
  const sharedScopes = [top, realPath(scripts)].map(moduleScope).filter(Boolean);
  if (sharedScopes.length === 0) {
    return;
  }
  const isMistaken = (file) =>
    file.endsWith(".js") &&
    file.startsWith(`${top}/`) &&
    sharedScopes.includes(moduleScope(path.dirname(file))) &&
    parsesAsCommonJs(fs.readFileSync(file, "utf8"));

  const load = Module._extensions[".js"];
  Module._extensions[".js"] = function (module, file) {
    if (isForwarder(file)) {
      module.exports = require(process.env.file_notify_js);
      return undefined;
    }
    if (isMistaken(file)) {
      return module._compile(fs.readFileSync(file, "utf8"), file);
    }
    return load.call(this, module, file);
  };
  const { runMain } = Module;
  Module.runMain = (main = process.argv[1]) => {
    const isCommonJs = fs.existsSync(main) && isMistaken(realPath(main));
    return isCommonJs ? Module._load(main, null, true) : runMain(main);
  };
}

// Lets `import` find what `require` finds through NODE_PATH: the Project's packages, and those that
// a sandboxed script installed globally. That can cost a thread, so it is left out where the
// link at the top of the scripts does the job.
function providePackagesToImport({ isFirst }) {
  const { dir_config: config, HOME: home, QL3_SANDBOXED: isSandboxed } = process.env;
  if (!process.argv[1] || !config) {
    return;
  }
  const top = realPath(path.dirname(config));
  const isAmongScripts = realPath(process.argv[1]).startsWith(`${top}/`);
  if (!isAmongScripts && !isFirst) {
    return;
  }
  const packages = path.join(top, PACKAGES);
  const isLinked = isAmongScripts && realPath(path.join(top, "node_modules")) === packages;
  const globalFolders = [
    `${home}/.local/lib/node_modules`,
    `${process.env.PNPM_HOME}/global/5/node_modules`,
  ];
  const folders = [
    ...(isLinked ? [] : [packages]),
    ...(isSandboxed ? globalFolders : []),
  ].filter((folder) => fs.existsSync(folder));
  if (folders.length > 0) {
    addImportFolders(folders);
  }
}

// Has `import` look in some node_modules folders for a package that it finds nowhere else.
function addImportFolders(folders) {
  const toUrl = (...parts) => require("url").pathToFileURL(path.join(...parts)).href;
  const parents = folders.map((folder) => toUrl(folder, "../index.js"));
  if (!Module.registerHooks) {
    if (require("worker_threads").isMainThread) {
      Module.register?.(toUrl(__dirname, "packages_loader.mjs"), { data: parents });
    }
    return;
  }
  const resolve = (specifier, context, nextResolve) => {
    let firstError; // It names the script that asked.
    for (const parentURL of [context.parentURL, ...parents]) {
      try {
        return nextResolve(specifier, { ...context, parentURL });
      } catch (error) {
        firstError = firstError ?? error;
        if (error.code !== "ERR_MODULE_NOT_FOUND" || /^[./]/.test(specifier)) {
          break;
        }
      }
    }
    throw firstError;
  };
  Module.registerHooks({ resolve });
}

function realPath(file) {
  try {
    return fs.realpathSync(file);
  } catch {
    return file;
  }
}

module.exports = { keepCommonJsWorking, providePackagesToImport };
