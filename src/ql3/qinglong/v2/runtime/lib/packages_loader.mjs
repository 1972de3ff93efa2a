// The hook of module_loading.js's addImportFolders, for a Node whose hooks run only in a thread.

let parents = [];

export function initialize(urls) {
  parents = urls;
}

export async function resolve(specifier, context, nextResolve) {
  let firstError;
  for (const parentURL of [context.parentURL, ...parents]) {
    try {
      return await nextResolve(specifier, { ...context, parentURL });
    } catch (error) {
      firstError = firstError ?? error;
      if (error.code !== "ERR_MODULE_NOT_FOUND" || /^[./]/.test(specifier)) {
        break;
      }
    }
  }
  throw firstError;
}
