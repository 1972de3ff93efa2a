// The little that the panel needs a script for. Every page and form works from the server's HTML.

import { followLog } from "./log.js";

const { base, project } = document.documentElement.dataset;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// The server draws times in the browser's zone. A live page that was drawn before it knew is drawn again.
const zone = `ql3_zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}`;
const zoneIsKnown = () => document.cookie.split("; ").includes(zone);
const zoneWasKnown = zoneIsKnown();
document.cookie = `${zone}; path=${base || "/"}; max-age=31536000; samesite=lax`;
if (!zoneWasKnown && zoneIsKnown() && document.querySelector("[data-live]")) location.reload();

document.querySelector("form[data-auto]")?.requestSubmit();

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// A form that holds a chosen file stays as it is, and only its result is redrawn.
addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.into) return;
  event.preventDefault();
  const body = new FormData(form, event.submitter);
  const into = document.getElementById(form.dataset.into);
  form.inert = document.getElementById("away").hidden = true;
  try {
    const answer = await (await fetch(form.action, { method: "POST", body })).text();
    const page = new DOMParser().parseFromString(answer, "text/html");
    const result = page.getElementById(form.dataset.into) ?? page.querySelector("main") ?? page.body;
    into.replaceChildren(...result.childNodes);
    into.scrollIntoView();
  } catch {
    document.getElementById("away").hidden = false;
  } finally {
    form.inert = false;
  }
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
    const response = await fetch(url, { redirect: "manual", headers: { "X-Redraw": "1" } });
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

// Redrawing must not take away a selection, the keyboard's place, or a button in mid-click.
// But a Run's end is shown even if the keyboard rests on its Stop button.
let pressed = false;
addEventListener("pointerdown", () => (pressed = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(() => (pressed = false), 100));

function inUse(region, ended) {
  const selection = getSelection();
  const selecting = !selection.isCollapsed && region.contains(selection.anchorNode);
  return pressed || selecting || (!ended && region.querySelector("input:checked, :focus-visible"));
}

async function keepLive() {
  while (document.querySelector("[data-live]")) {
    await pause(document.querySelector("[data-live=fast]") ? 1000 : 3000);
    if (document.hidden) continue;
    const page = await fetchPage(location.href);
    // Another window may have chosen another Project.
    const fresh = page?.documentElement.dataset.project === project ? page : null;
    document.getElementById("away").hidden = Boolean(fresh);
    for (const region of fresh ? document.querySelectorAll("[data-live]") : []) {
      const next = fresh.getElementById(region.id);
      if (next && !inUse(region, !next.matches("[data-live]"))) region.replaceWith(next);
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
