// What the Task editor's modules share: writing into a field, and asking the server while typing.

import { fetchPage, pause } from "./page.js";

const TYPING_PAUSE_MS = 120;

// Sets a field as if someone had typed into it.
export function write(field, text) {
  field.value = text;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

// Returns a function that fetches `url` with a query once the typing pauses. Only the answer to its
// latest call reaches `show`, which gets null if the server gave none.
export function latestAnswer(url, show) {
  let latestCall = 0;
  return async (query) => {
    const call = ++latestCall;
    await pause(TYPING_PAUSE_MS);
    if (call !== latestCall) return;
    const page = await fetchPage(`${url}?${new URLSearchParams(query)}`);
    if (call === latestCall) show(page);
  };
}
