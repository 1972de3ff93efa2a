// Redraws the elements that have `data-live`, from the page as the server would draw it now.

import { isSending } from "./forms.js";
import { enhance, fetchPage, pause, replace } from "./page.js";
import { unsavedForms } from "./unsaved.js";

const REDRAW_MS = 3000;
const FAST_REDRAW_MS = 1000;
const CLICK_MS = 100;

let pointerIsDown = false;
let isRedrawing = false;

export const isLive = () => Boolean(document.querySelector("[data-live]"));

function trackPointer() {
  const release = () => setTimeout(() => (pointerIsDown = false), CLICK_MS);
  addEventListener("pointerdown", () => (pointerIsDown = true));
  addEventListener("pointerup", release);
  addEventListener("pointercancel", release);
}

// Redrawing must not take away typing, a selection, the keyboard's place, or a button in mid-click.
// But a Run's end is shown even if the keyboard rests on its Stop button.
function mayReplace(region, replacement) {
  const selection = getSelection();
  const holdsSelection = !selection.isCollapsed && region.contains(selection.anchorNode);
  const holdsTyping = unsavedForms().some((form) => region.contains(form));
  if (pointerIsDown || isSending() || holdsSelection || holdsTyping) return false;
  const hasEnded = !replacement.matches("[data-live]");
  return hasEnded || !region.querySelector("input:checked, :focus-visible");
}

async function redraw() {
  const page = await fetchPage(location.href);
  // Another window may have chosen another Project.
  const isUsable = page?.documentElement.dataset.project === document.documentElement.dataset.project;
  document.getElementById("away").hidden = isUsable;
  if (!isUsable) return;
  for (const region of document.querySelectorAll("[data-live]")) {
    const replacement = page.getElementById(region.id);
    if (replacement && mayReplace(region, replacement)) replace(region, replacement);
  }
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
enhance("[data-live]", keepLive);
