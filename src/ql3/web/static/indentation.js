// Tab, Shift-Tab and Enter in a text area that holds code.

const USUAL_STEP = "    ";
const INPUT_METHOD_KEY = 229;
// Chromium types line by line, which freezes the page for seconds if there are thousands.
const MOST_LINES_TO_TYPE = 200;

// Returns one step of indentation: that of the first indented line, if it is a common one.
function stepOf(text) {
  return text.match(/^(\t| {4}| {2})\S/m)?.[1] ?? USUAL_STEP;
}

function startOfLine(text, position) {
  return text.slice(0, position).lastIndexOf("\n") + 1;
}

// Replaces the selection. No other way of doing so can be undone with Ctrl-Z.
function type(text) {
  document.execCommand(text ? "insertText" : "delete", false, text);
}

// Changes each line that the selection touches, and keeps the same text selected.
function changeLines(area, change) {
  const { value, selectionStart, selectionEnd } = area;
  const isCaret = selectionStart === selectionEnd;
  const start = startOfLine(value, selectionStart);
  // A selection that ends at the start of a line holds nothing of that line.
  const end = `${value}\n`.indexOf("\n", isCaret ? selectionEnd : selectionEnd - 1);
  const lines = value.slice(start, end);
  const changed = lines.split("\n").map(change).join("\n");
  if (changed === lines) return;
  area.setSelectionRange(start, end);
  if (lines.split("\n").length <= MOST_LINES_TO_TYPE) {
    type(changed);
  } else {
    area.setRangeText(changed);
    area.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const newEnd = Math.max(start, selectionEnd + changed.length - lines.length);
  area.setSelectionRange(isCaret ? newEnd : start, newEnd);
}

function indent(area) {
  const step = stepOf(area.value);
  if (area.selectionStart === area.selectionEnd) type(step);
  else changeLines(area, (line) => line && step + line);
}

function outdent(area) {
  const oneStep = new RegExp(`^(\t| {1,${stepOf(area.value).length}})`);
  changeLines(area, (line) => line.replace(oneStep, ""));
}

function breakLine(area) {
  const { value, selectionStart } = area;
  const beforeCaret = value.slice(startOfLine(value, selectionStart), selectionStart);
  type(`\n${beforeCaret.match(/^[ \t]*/)[0]}`);
  revealLineOfCaret(area);
}

// A browser follows the caret only when it does the typing itself.
function revealLineOfCaret(area) {
  const { lineHeight, paddingTop } = getComputedStyle(area);
  const lineNumber = area.value.slice(0, area.selectionStart).split("\n").length;
  const bottom = lineNumber * parseFloat(lineHeight) + 2 * parseFloat(paddingTop);
  const least = bottom - area.clientHeight;
  const most = (lineNumber - 1) * parseFloat(lineHeight);
  area.scrollTo(0, Math.min(Math.max(area.scrollTop, least), most));
}

// After Escape, Tab moves the focus as it does elsewhere, so that no keyboard is trapped here.
export function indentByKeys(area) {
  let followsEscape = false;
  area.addEventListener("blur", () => (followsEscape = false));
  area.addEventListener("keydown", (event) => {
    // An input method takes Tab and Enter for choosing a word.
    if (event.key === "Shift" || event.isComposing || event.keyCode === INPUT_METHOD_KEY) return;
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey);
    if (isPlain && event.key === "Tab" && !followsEscape) {
      event.preventDefault();
      if (event.shiftKey) outdent(area);
      else indent(area);
    } else if (isPlain && event.key === "Enter") {
      event.preventDefault();
      breakLine(area);
    }
    followsEscape = event.key === "Escape";
  });
}
