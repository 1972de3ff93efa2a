// The little that the panel needs a script for. Every page and form works from the server's HTML.

import { followLog } from "./log.js";

const base = document.documentElement.dataset.base;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// The server draws times in the browser's zone from the next page on.
const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);
document.cookie = `ql3_zone=${zone}; path=${base || "/"}; max-age=31536000; samesite=lax`;

document.querySelector("form[data-auto]")?.requestSubmit();

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

addEventListener("change", ({ target }) => {
  if ("submit" in target.dataset) target.form.requestSubmit();
  if ("all" in target.dataset) {
    for (const box of target.form.querySelectorAll("[name=taskId]")) box.checked = target.checked;
  }
});

addEventListener("focusin", ({ target }) => target.matches?.("[data-select]") && target.select());

// The page at `url`, or null if it cannot be had: the sign-in may have ended, or the server be away.
async function fetchPage(url) {
  try {
    const response = await fetch(url, { redirect: "error" });
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

// Redrawing must not take away a selection, the keyboard's place, or a button in mid-click.
let pressed = false;
addEventListener("pointerdown", () => (pressed = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(() => (pressed = false), 100));

function inUse(region) {
  const selection = getSelection();
  const selecting = !selection.isCollapsed && region.contains(selection.anchorNode);
  return pressed || selecting || region.querySelector("input:checked, :focus-visible");
}

async function keepLive() {
  while (document.querySelector("[data-live]")) {
    await pause(document.querySelector("[data-live=fast]") ? 1000 : 3000);
    const fresh = document.hidden ? null : await fetchPage(location.href);
    for (const region of fresh ? document.querySelectorAll("[data-live]") : []) {
      const next = fresh.getElementById(region.id);
      if (next && !inUse(region)) region.replaceWith(next);
    }
  }
}

function previewSchedule(section) {
  let latest = 0;
  async function update() {
    const mine = ++latest;
    await pause(120);
    if (mine !== latest) return;
    const typed = ["cron", "every", "timezone"].map((name) => [name, section.querySelector(`[name=${name}]`).value]);
    const page = await fetchPage(`${section.dataset.preview}?${new URLSearchParams(typed)}`);
    if (page && mine === latest) document.getElementById("preview").replaceChildren(...page.body.children);
  }
  section.addEventListener("input", update);
  update();
}

keepLive();
document.querySelectorAll("[data-preview]").forEach(previewSchedule);
document.querySelectorAll("#log").forEach((view) => followLog(view, pause));
