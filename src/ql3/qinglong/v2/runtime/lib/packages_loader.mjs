// Has `import` look among the Project's packages for a name that it finds nowhere else.

import path from "node:path";
import { pathToFileURL } from "node:url";

let packagesUrl;

// Takes the packages' node_modules from preload.js.
export function initialize(folder) {
  packagesUrl = pathToFileURL(path.join(path.dirname(folder), "package.json")).href;
}

export async function resolve(specifier, context, nextResolve) {
  try {
    return await nextResolve(specifier, context);
  } catch (error) {
    if (error.code !== "ERR_MODULE_NOT_FOUND" || /^[./]/.test(specifier)) {
      throw error;
    }
    try {
      return await nextResolve(specifier, { ...context, parentURL: packagesUrl });
    } catch {
      throw error; // It names the script that asked.
    }
  }
}
