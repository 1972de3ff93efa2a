// Keeps in sight the row that was just changed. A reload puts the page back where it was, which
// may be too far from a row that has moved, or that was edited on a page of its own.

function showChangedRow() {
  document.querySelector(":target")?.scrollIntoView({ block: "nearest" });
}

addEventListener("pageshow", () => requestAnimationFrame(showChangedRow));
