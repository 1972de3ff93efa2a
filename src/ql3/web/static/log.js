// A Run's live log. Output only ever becomes text nodes; its colour codes become class names.

const TAIL = 256 * 1024;
const MOST_PIECES = 20000;
const ESCAPE = /\x1b(?:\[([0-9;?]*)([@-~])|\][^\x07\x1b]*(?:\x07|\x1b\\))/g;
const UNFINISHED_ESCAPE = /\x1b(?:\[[0-9;?]{0,32})?$/;

class Painter {
  ink = "";
  bold = false;
  held = "";

  paint(more) {
    const text = this.held + more;
    this.held = text.match(UNFINISHED_ESCAPE)?.[0] ?? "";
    const pieces = document.createDocumentFragment();
    let position = 0;
    for (const found of text.matchAll(ESCAPE)) {
      pieces.append(this.span(text.slice(position, found.index)));
      if (found[2] === "m") this.apply(found[1].split(";").map(Number));
      position = found.index + found[0].length;
    }
    pieces.append(this.span(text.slice(position, text.length - this.held.length)));
    return pieces;
  }

  span(text) {
    const className = `${this.ink} ${this.bold ? "bold" : ""}`;
    return Object.assign(document.createElement("span"), { className, textContent: text.replace(/\r\n?/g, "\n") });
  }

  apply(codes) {
    while (codes.length) {
      const code = codes.shift();
      if (code === 0 || code === 39) this.ink = "";
      if (code === 0 || code === 1 || code === 22) this.bold = code === 1;
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) this.ink = `ink${code % 10}`;
      if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4);
    }
  }
}

export async function followLog(view, pause) {
  const url = new URL(view.dataset.url, location.href);
  let [attempt, offset, painter] = [0, -TAIL, new Painter()];
  while (true) {
    // Read before asking: if the Run had ended by now, a complete log is the last one.
    const runEnded = !document.querySelector("[data-live]");
    url.searchParams.set("offset", offset);
    const page = await fetch(url).then((response) => (response.ok ? response.json() : null)).catch(() => null);
    if (page && attempt && page.attempt !== attempt) {
      [attempt, offset, painter] = [page.attempt, -TAIL, new Painter()];
      view.replaceChildren();
      continue;
    }
    if (page?.attempt) {
      const atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
      if (page.text && page.offset > Math.max(0, offset) + 3) {
        view.append(Object.assign(document.createElement("span"), { className: "gap", textContent: view.dataset.gap }));
      }
      if (page.text) view.append(painter.paint(page.text));
      for (let surplus = view.childElementCount - MOST_PIECES; surplus > 0; surplus--) view.firstChild.remove();
      if (atEnd) view.scrollTop = view.scrollHeight;
      // A job that prints faster than a person reads is followed at its end.
      [attempt, offset] = [page.attempt, Math.max(page.nextOffset, page.end - TAIL)];
      if (offset > page.nextOffset || view.textContent.length > 16 * TAIL) {
        view.replaceChildren();
        offset = -TAIL;
      }
    }
    if (page?.complete && runEnded) return view.classList.add("ended");
    await pause(document.hidden ? 5000 : 500);
  }
}
