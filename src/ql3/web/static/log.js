// A Run's live log. Output only ever becomes text nodes; its colour codes become class names.

import { enhance, pause } from "./page.js";

const TAIL_BYTES = 256 * 1024;
const MAX_CHARACTERS = 16 * TAIL_BYTES;
const MAX_SPANS = 20000;
// A page starts this much later than asked if the offset lies inside a UTF-8 character.
const MAX_CONTINUATION_BYTES = 3;
const NEAR_END_PIXELS = 40;
const POLL_MS = 500;
const HIDDEN_POLL_MS = 5000;

// A control sequence, with its parameters and its command, or an operating system command.
const ESCAPE = /\x1b(?:\[([0-9;?]*)([@-~])|\][^\x07\x1b]*(?:\x07|\x1b\\))/g;
const UNFINISHED_ESCAPE = /\x1b(?:\[[0-9;?]{0,32})?$/;

// The parameters of the command "m", which sets the style of text.
const RESET = 0;
const BOLD = 1;
const NORMAL_WEIGHT = 22;
const EXTENDED_COLOUR = 38;
const DEFAULT_COLOUR = 39;
const EXTENDED_BACKGROUND = 48;
const FROM_PALETTE = 5;
const isBasicColour = (code) => (code >= 30 && code <= 37) || (code >= 90 && code <= 97);

function createSpan(className, textContent) {
  return Object.assign(document.createElement("span"), { className, textContent });
}

// Turns terminal output into spans. The style carries over from one chunk to the next.
class AnsiRenderer {
  colourClass = "";
  bold = false;
  unfinishedEscape = "";

  render(chunk) {
    const text = this.unfinishedEscape + chunk;
    this.unfinishedEscape = text.match(UNFINISHED_ESCAPE)?.[0] ?? "";
    const spans = document.createDocumentFragment();
    let position = 0;
    for (const match of text.matchAll(ESCAPE)) {
      const [sequence, parameters, command] = match;
      spans.append(this.styledSpan(text.slice(position, match.index)));
      if (command === "m") this.setStyle(parameters.split(";").map(Number));
      position = match.index + sequence.length;
    }
    spans.append(this.styledSpan(text.slice(position, text.length - this.unfinishedEscape.length)));
    return spans;
  }

  styledSpan(text) {
    const className = `${this.colourClass} ${this.bold ? "bold" : ""}`;
    return createSpan(className, text.replace(/\r\n?/g, "\n"));
  }

  setStyle(codes) {
    while (codes.length) {
      const code = codes.shift();
      if (code === RESET || code === DEFAULT_COLOUR) this.colourClass = "";
      if (code === RESET || code === NORMAL_WEIGHT) this.bold = false;
      if (code === BOLD) this.bold = true;
      if (isBasicColour(code)) this.colourClass = `ink${code % 10}`;
      if (code === EXTENDED_COLOUR || code === EXTENDED_BACKGROUND) {
        // These are not shown. Skip the mode with its index, or with its red, green and blue.
        codes.splice(0, codes[0] === FROM_PALETTE ? 2 : 4);
      }
    }
  }
}

// The element that shows the end of one Attempt's log, and how far it has read.
class LogView {
  attempt = 0;
  offset = -TAIL_BYTES; // A negative offset counts from the end.
  renderer = new AnsiRenderer();
  lossNote = null;

  constructor(element) {
    this.element = element;
  }

  // Returns the next page of the log, or null if it cannot be had.
  async fetchPage() {
    const url = new URL(this.element.dataset.url, location.href);
    url.searchParams.set("offset", this.offset);
    try {
      const response = await fetch(url);
      return response.ok ? await response.json() : null;
    } catch {
      return null;
    }
  }

  switchTo(attempt) {
    this.attempt = attempt;
    this.renderer = new AnsiRenderer();
    this.restartAtTail();
  }

  restartAtTail() {
    this.element.replaceChildren();
    this.offset = -TAIL_BYTES;
  }

  show(page) {
    const { element } = this;
    const pixelsBelow = element.scrollHeight - element.scrollTop - element.clientHeight;
    if (page.text) this.append(page);
    if (pixelsBelow < NEAR_END_PIXELS) element.scrollTop = element.scrollHeight;
    this.attempt = page.attempt;
    this.offset = page.nextOffset;
    // A job that prints faster than a person reads is followed at its end.
    const fellBehind = page.end - page.nextOffset > TAIL_BYTES;
    if (fellBehind || element.textContent.length > MAX_CHARACTERS) this.restartAtTail();
  }

  // Ends the log with the reason why output is missing from it, or with none.
  showLoss(loss) {
    if (this.lossNote?.isConnected && this.lossNote.textContent === loss?.sentence) return;
    this.lossNote?.remove();
    if (!loss) return;
    this.lossNote = createSpan("gap", loss.sentence);
    this.element.append(this.lossNote);
    this.element.scrollTop = this.element.scrollHeight;
  }

  append(page) {
    const { element } = this;
    if (page.offset > Math.max(0, this.offset) + MAX_CONTINUATION_BYTES) {
      element.append(createSpan("gap", element.dataset.gap));
    }
    element.append(this.renderer.render(page.text));
    for (let surplus = element.childElementCount - MAX_SPANS; surplus > 0; surplus--) {
      element.firstChild.remove();
    }
  }
}

// Keeps `element` showing the log of the Run's latest Attempt, until the Run has ended.
async function followLog(element) {
  const view = new LogView(element);
  while (true) {
    // Read before asking: if the Run had ended by now, a complete log is the last one.
    const runEnded = !document.querySelector("[data-live]");
    const page = await view.fetchPage();
    if (page && view.attempt && page.attempt !== view.attempt) {
      view.switchTo(page.attempt);
      continue;
    }
    if (page?.attempt) view.show(page);
    if (page?.complete) view.showLoss(page.loss);
    if (page?.complete && runEnded) break;
    await pause(document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  }
  if (!view.attempt) element.dataset.empty = element.dataset.unstarted;
  element.classList.add("ended");
}

enhance("#log", followLog);
