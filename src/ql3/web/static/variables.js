// A change returns to its entry or Variable. This brings the message there, and keeps it in sight.

// A reload puts the page back where it was, which may be too far from a row that has moved, or that
// was edited on a page of its own.
function showChange() {
  const changed = document.querySelector(".variable:target, .variable li:target");
  if (!changed) return;
  const message = document.getElementById("flash");
  // It goes below the buttons that were pressed, so that they keep their place.
  const buttons = changed.querySelector(":scope > form");
  if (message) buttons?.after(message);
  for (const element of [message, buttons]) element?.scrollIntoView({ block: "nearest" });
}

addEventListener("pageshow", () => requestAnimationFrame(showChange));
