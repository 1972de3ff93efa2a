// Redraws the elements that have `data-live`, from the page as the server would draw it now.

import { clearNotes } from "./form-notes.js";
import { isSending } from "./forms.js";
import { enhance, fetchPage, pause, replace } from "./page.js";
import { areAlike, copyOpenParts, copyTicks, nextFocus } from "./places.js";
import { unsavedForms } from "./unsaved.js";

const REDRAW_MS = 3000;
const FAST_REDRAW_MS = 1000;
const CLICK_MS = 100;
const EDITED_CONTROLS = "select, textarea, input:not([type=checkbox], [type=radio], [type=submit])";

let pointerIsDown = false;
let isRedrawing = false;

export const isLive = () => Boolean(document.querySelector("[data-live]"));

function trackPointer() {
  const release = () => setTimeout(() => (pointerIsDown = false), CLICK_MS);
  addEventListener("pointerdown", () => (pointerIsDown = true));
  // A menu takes the release of the button that opened it.
  addEventListener("contextmenu", release);
  addEventListener("pointerup", release);
  addEventListener("pointercancel", release);
}

// Tells whether a redraw would take away what cannot be put back: a selection, typing or an open menu.
function isInUse(region) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(region, true)) return true;
  if (unsavedForms().some((form) => region.contains(form))) return true;
  return region.contains(document.activeElement) && document.activeElement.matches(EDITED_CONTROLS);
}

// Brings a region up to date, and tells whether that was possible.
function update(region, replacement) {
  copyOpenParts(region, replacement);
  if (areAlike(region, replacement)) return true;
  if (isInUse(region) || !copyTicks(region, replacement)) return false;
  const focused = nextFocus(region, replacement);
  replace(region, replacement);
  focused?.focus({ preventScroll: true });
  return true;
}

async function redraw() {
  const page = await fetchPage(location.href);
  // Another window may have chosen another Project.
  const isUsable = page?.documentElement.dataset.project === document.documentElement.dataset.project;
  document.getElementById("away").hidden = isUsable;
  // A button must stay for as long as it is being pressed.
  if (!isUsable || pointerIsDown || isSending()) return;
  let isBehind = false;
  for (const region of document.querySelectorAll("[data-live]")) {
    const replacement = page.getElementById(region.id);
    if (replacement && !update(region, replacement)) isBehind = true;
  }
  document.getElementById("paused").hidden = !isBehind;
}

async function keepLive() {
  if (isRedrawing) return;
  isRedrawing = true;
  while (isLive()) {
    await pause(document.querySelector("[data-live=fast]") ? FAST_REDRAW_MS : REDRAW_MS);
    if (!document.hidden && !isSending()) await redraw();
  }
  isRedrawing = false;
}

trackPointer();
// A question about ticks would send the form that it came from, which a redraw may have replaced.
addEventListener("change", ({ target }) => target.closest("[data-live]") && clearNotes());
enhance("[data-live]", keepLive);
