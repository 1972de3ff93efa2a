// What is shown beside a form that was sent: its progress, or why it was not done.

// Returns a copy of one of the translated parts in form_parts.html.
export function part(name) {
  return document.getElementById("form-parts").content.querySelector(`.${name}`).cloneNode(true);
}

export function clearNotes() {
  for (const note of document.querySelectorAll(".form-note")) note.remove();
}

// A card has room above its button. A form in a row has none, and a redraw may replace it, so its
// note goes to the top of the window.
function showNote(note, form, submitter) {
  clearNotes();
  note.classList.add("form-note");
  if (form.matches(".card, .stack") && form.isConnected && !form.closest("[data-live]")) {
    const buttonRow = [...form.children].find((child) => child.contains(submitter));
    form.insertBefore(note, buttonRow ?? null);
  } else {
    document.querySelector("main").prepend(note);
  }
}

// Replaces the page's last message, which is about something else by now.
export function showMessage(note, form, submitter) {
  document.getElementById("flash")?.remove();
  showNote(note, form, submitter);
  note.scrollIntoView({ block: "nearest" });
}

// Returns a function that takes the share of the upload that is done, from 0 to 1.
export function showProgress(form, submitter) {
  const note = part("uploading");
  showNote(note, form, submitter);
  const bar = note.querySelector("progress");
  return (share) => {
    // A bar without a value says that the server is at work.
    if (share < 1) bar.value = share;
    else bar.removeAttribute("value");
  };
}
