// What the other modules share: finding their elements, and reading and showing pages.

const enhancers = [];

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Calls `setUp` once for each element that fits, also for one that a redraw or an answer brings.
export function enhance(selector, setUp) {
  const seen = new WeakSet();
  function setUpNewElements() {
    for (const element of document.querySelectorAll(selector)) {
      if (seen.has(element)) continue;
      seen.add(element);
      setUp(element);
    }
  }
  enhancers.push(setUpNewElements);
  setUpNewElements();
}

// Puts an element of another page in the place of one of this page.
export function replace(element, replacement) {
  element.replaceWith(replacement);
  for (const setUpNewElements of enhancers) setUpNewElements();
}

export function parsePage(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

// Returns the page at `url`, or null if the sign-in has ended or the server is away.
// The message that a form has left waits for the next page, unless `withMessage` takes it.
export async function fetchPage(url, { withMessage = false } = {}) {
  const headers = withMessage ? {} : { "X-Redraw": "1" };
  try {
    const response = await fetch(url, { redirect: "manual", headers });
    return response.ok ? parsePage(await response.text()) : null;
  } catch {
    return null;
  }
}

// Shows a page that has no address of its own. Both a reload and Back lead to the one it covers.
export async function showPage(page) {
  const scripts = [...page.querySelectorAll("script[type=module]")];
  await Promise.all(scripts.map((script) => import(script.src)));
  if (!history.state?.isCover) {
    history.replaceState({ isCovered: true }, "");
    history.pushState({ isCover: true }, "");
  } else {
    history.replaceState({ isCover: true }, "");
  }
  document.title = page.title;
  replace(document.body, page.body);
}

addEventListener("popstate", ({ state }) => {
  if (!state?.isCovered) return;
  history.replaceState(null, "");
  location.reload();
});
