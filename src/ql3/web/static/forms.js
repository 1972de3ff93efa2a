// Sends every POST form in the background, one at a time. The page stays until the answer comes.

import { clearNotes, part, showProgress, showMessage } from "./form-notes.js";
import { post } from "./form-requests.js";
import { fetchPage, pause, replace, showPage } from "./page.js";
import { copyTicks, nextFocus } from "./places.js";
import { markSaved, unsavedForms } from "./unsaved.js";

const DOUBLE_TAP_MS = 350;
const DOWNLOAD_START_MS = 60_000;

const root = document.documentElement;
const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// The server does the same form with the same id once. A redraw changes the id in the HTML, so this
// one is sent in its place. It is kept for as long as a send may have been done unseen.
let mutationId = newId();
let isInDoubt = false;
let awaitsAnswer = false;

export const isSending = () => "sending" in root.dataset;

function setSending(sending) {
  root.toggleAttribute("data-sending", sending);
  document.querySelector("main").ariaBusy = sending;
}

// Returns a form's attribute, or the one with which the pressed button overrides it.
function attribute(name, form, submitter) {
  return submitter?.getAttribute(`form${name}`) ?? form.getAttribute(name);
}

function isConfirmed(form, submitter) {
  const question = submitter?.dataset.confirm ?? form.dataset.confirm;
  if (question && !confirm(question)) return false;
  return mayLeaveOtherForms(form);
}

function mayLeaveOtherForms(form) {
  const losesTyping = !form.dataset.into && unsavedForms().some((other) => other !== form);
  return !losesTyping || confirm(part("discard").textContent);
}

function onSubmit(event) {
  const { target: form, submitter } = event;
  if (event.defaultPrevented || attribute("method", form, submitter) !== "post") return;
  event.preventDefault();
  if (isSending()) return;
  if (isConfirmed(form, submitter)) send(form, submitter);
  else if (form.querySelector("[data-submit]")) form.reset();
}

// `added` holds the fields of the offers that were accepted.
async function send(form, submitter, added = {}) {
  setSending(true);
  clearNotes();
  awaitsAnswer = true;
  const [answer] = await Promise.all([
    postForm(form, submitter, { ...added, mutationId }),
    // Not every phone counts taps, so the page stays until a second one would be over.
    matchMedia("(pointer: coarse)").matches && pause(DOUBLE_TAP_MS),
  ]);
  awaitsAnswer = false;
  clearNotes();
  isInDoubt = answer.isInDoubt || (isInDoubt && answer.isRefused);
  if (!isInDoubt) mutationId = newId();
  if (answer.redirect) return follow(answer.redirect, submitter);
  try {
    await show(answer, form, submitter, added);
  } finally {
    setSending(false);
  }
}

function postForm(form, submitter, added) {
  const fields = new FormData(form);
  if (submitter?.name) fields.append(submitter.name, submitter.value);
  for (const [name, value] of Object.entries(added)) fields.set(name, value);
  const url = attribute("action", form, submitter) ?? location.href;
  if (attribute("enctype", form, submitter) !== "multipart/form-data") {
    return post(url, new URLSearchParams(fields));
  }
  const hasFile = [...fields.values()].some((value) => value instanceof File && value.name);
  return post(url, fields, hasFile ? showProgress(form, submitter) : null);
}

async function show({ file, page, isRefused, refusal, failure }, form, submitter, added) {
  if (refusal || failure) {
    const note = refusal ?? part(failure);
    const offer = note.querySelector("[data-fields]");
    offer?.addEventListener("click", () => {
      if (!mayLeaveOtherForms(form)) return;
      send(form, submitter, { ...added, ...JSON.parse(offer.dataset.fields) });
    });
    return showMessage(note, form, submitter);
  }
  if (!isRefused) markSaved(form);
  if (file) await download(file, form, submitter);
  else if (page.getElementById(form.dataset.into)) showRegion(page, form.dataset.into);
  else await showWhole(page, form);
}

// A button with `data-in-place` leads back to its own page, which is redrawn with its ticks.
async function follow(address, submitter) {
  const isInPlace = submitter?.hasAttribute("data-in-place");
  const page = isInPlace && (await fetchPage(address, { withMessage: true }));
  if (!page) return leaveFor(address);
  redrawMain(page, new URL(address, location.href).hash);
  setSending(false);
}

// What `hash` names stays where it is in the window. Without one, the message is what must be seen.
function redrawMain(page, hash) {
  const [main, copy] = [document, page].map((each) => each.querySelector("main"));
  const place = () => document.getElementById(decodeURIComponent(hash.slice(1)));
  const topBefore = place()?.getBoundingClientRect().top;
  const focused = nextFocus(main, copy);
  copyTicks(main, copy);
  replace(main, copy);
  focused?.focus({ preventScroll: true });
  if (!place() || !scrollY) scrollTo(0, 0);
  else scrollBy(0, place().getBoundingClientRect().top - topBefore);
}

// The page stays locked, since it can be clicked until the next one has come.
function leaveFor(address) {
  for (const form of unsavedForms()) markSaved(form);
  const url = new URL(address, location.href);
  const isThisPage = url.pathname === location.pathname && url.search === location.search;
  if (isThisPage && url.hash) {
    // Going to a fragment of this page would load nothing.
    history.replaceState(null, "", url);
    location.reload();
  } else {
    location.assign(url);
  }
}

function showRegion(page, id) {
  replace(document.getElementById(id), page.getElementById(id));
  const region = document.getElementById(id);
  region.scrollIntoView({ block: region.dataset.scroll ?? "start" });
}

async function showWhole(page, form) {
  await showPage(page);
  const { hash } = new URL(form.getAttribute("action") ?? "", location.href);
  const place = document.getElementById(hash.slice(1));
  if (place) place.scrollIntoView();
  else scrollTo(0, 0);
  // A screen reader starts again from here, as it would on a page that was loaded.
  const start = document.querySelector("[autofocus]") ?? document.querySelector("main");
  start.focus({ preventScroll: true });
}

// Saves a file, and shows the message that the server has left with it.
async function download(file, form, submitter) {
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_START_MS);
  const page = await fetchPage(location.href, { withMessage: true });
  const message = page?.getElementById("flash");
  if (message) showMessage(message, form, submitter);
}

addEventListener("submit", onSubmit);
// The answer may hold a secret that is shown only once.
addEventListener("beforeunload", (event) => awaitsAnswer && event.preventDefault());
// The Back button may bring a page back as it was left: locked, and out of date.
addEventListener("pageshow", ({ persisted }) => persisted && isSending() && location.reload());
