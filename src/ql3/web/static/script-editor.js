// Makes the script's text area an editor: line numbers, Ctrl-S, and the way to a syntax error.

import { indentByKeys } from "./indentation.js";
import { enhance } from "./page.js";

const BOM = /^\uFEFF/;

// The lines do not wrap, so a column of numbers that scrolls along stays level with them.
function numberLines(area, column) {
  let shownCount = 0;
  function update() {
    const count = area.value.split("\n").length;
    if (count !== shownCount) {
      column.textContent = Array.from({ length: count }, (_, index) => index + 1).join("\n");
      column.style.setProperty("--digits", Math.max(2, String(count).length));
      shownCount = count;
    }
    column.scrollTop = area.scrollTop;
  }
  column.hidden = false;
  update();
  area.addEventListener("input", update);
  area.addEventListener("scroll", () => (column.scrollTop = area.scrollTop));
  // Going back to this page may bring back text without an input event.
  addEventListener("pageshow", update);
}

function selectLine(area, number) {
  const lines = area.value.split("\n");
  // An error "at the end of the file" may be counted one line past it.
  const index = Math.min(number, lines.length) - 1;
  const start = lines.slice(0, index).reduce((length, line) => length + line.length + 1, 0);
  area.focus();
  area.setSelectionRange(start, start + lines[index].length);
  const lineHeight = parseFloat(getComputedStyle(area).lineHeight);
  area.scrollTo(0, index * lineHeight - area.clientHeight / 2);
}

function saveOnCtrlS(form) {
  addEventListener("keydown", (event) => {
    const isSave = (event.ctrlKey || event.metaKey) && !event.altKey && /^s$/i.test(event.key);
    if (!isSave || !form.isConnected) return;
    event.preventDefault();
    if (!event.repeat) form.requestSubmit(form.querySelector(".primary"));
  });
}

// The page stays after a save, so from then on "unsaved" must mean: other than what was sent.
function followSaves(form, area) {
  let sentText = area.value;
  form.addEventListener("submit", ({ submitter }) => {
    if (submitter?.name === "convert" && BOM.test(area.value)) area.setRangeText("", 0, 1);
  });
  form.addEventListener("formdata", () => (sentText = area.value));
  area.addEventListener("input", () => form.querySelector("#saved .good")?.remove());
  enhance("#saved .form-note", (note) => {
    if (area.defaultValue !== sentText) area.defaultValue = sentText;
    // Typing may have gone on while the answer was on its way.
    if (area.value !== sentText) area.dispatchEvent(new Event("input", { bubbles: true }));
    const way = note.querySelector("[data-line]");
    way?.addEventListener("click", () => selectLine(area, Number(way.dataset.line)));
  });
}

enhance("[data-script-editor]", (form) => {
  const area = form.elements.text;
  numberLines(area, form.querySelector(".line-numbers"));
  if (area.readOnly) return;
  indentByKeys(area);
  saveOnCtrlS(form);
  followSaves(form, area);
});

// A long folder scrolls within its card.
enhance(".tree [aria-current]", (link) => {
  const tree = link.closest(".tree");
  tree.scrollTop = link.offsetTop - tree.clientHeight / 2;
});
