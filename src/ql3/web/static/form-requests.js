// Posts a form, and tells what kind of answer came. web/pipeline.py is the other side.

import { parsePage } from "./page.js";

const TOO_LARGE = 413;
const UNANSWERED = { failure: "unanswered", isRefused: true, isInDoubt: true };
const FILE_CHANGED = { failure: "file-changed", isRefused: true };

// fetch() cannot report an upload's progress. Resolves to null if no answer came.
function request(url, body, onProgress) {
  return new Promise((resolve) => {
    const xhr = new XMLHttpRequest();
    xhr.open("POST", url);
    xhr.setRequestHeader("X-Form", "1");
    xhr.responseType = "blob";
    if (onProgress) xhr.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    xhr.onloadend = () => resolve(xhr.status ? xhr : null);
    xhr.send(body);
  });
}

// After a new sign-in the page's CSRF token is out of date, and the refusal brings the new one.
// The form is sent again unasked only if the same person has signed in.
async function requestWithFreshToken(url, body, onProgress) {
  const xhr = await request(url, body, onProgress);
  const token = xhr?.getResponseHeader("X-CSRF-Token");
  if (!token) return xhr;
  for (const field of document.querySelectorAll("[name=csrf]")) field.value = token;
  if (xhr.getResponseHeader("X-User") !== document.documentElement.dataset.user) return xhr;
  body.set("csrf", token);
  return request(url, body, onProgress);
}

// A browser may refuse to read a file that has changed or gone since it was chosen.
function canReadFiles(body) {
  const files = [...body.values()].filter((value) => value instanceof File);
  const reads = files.map((file) => file.slice(0, 1).arrayBuffer());
  return Promise.all(reads).then(() => true, () => false);
}

// Returns one of {redirect}, {file}, {refusal}, {page} and {failure}, which names a form part.
// `isInDoubt` says that the form may have been done all the same.
export async function post(url, body, onProgress) {
  const xhr = await requestWithFreshToken(url, body, onProgress);
  if (!xhr) return (await canReadFiles(body)) ? UNANSWERED : FILE_CHANGED;
  const redirect = xhr.getResponseHeader("Location");
  if (xhr.status === 204) return { redirect };
  const fileName = xhr.getResponseHeader("Content-Disposition")?.match(/filename="(.+)"/)?.[1];
  if (fileName) return { file: new File([xhr.response], fileName, { type: xhr.response.type }) };
  const page = parsePage(await xhr.response.text());
  const refusal = page.querySelector("body > .refusal");
  if (refusal) return { refusal, isRefused: true, isInDoubt: xhr.status >= 500 };
  if (page.getElementById("form-parts")) return { page, isRefused: xhr.status >= 400 };
  // A proxy has answered, or the panel has crashed.
  return xhr.status === TOO_LARGE ? { failure: "too-large", isRefused: true } : UNANSWERED;
}
