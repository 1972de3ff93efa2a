// Knows which forms hold typing that is not saved, and asks before the page is left with any.

const TYPED_INTO = "textarea, input:not([type=hidden], [type=checkbox], [type=radio], [hidden])";

// A password manager or a script may fill a form that nobody has touched.
const touched = new WeakSet();

function isChanged(control) {
  if (control.closest("[data-transient]")) return false;
  if (control.matches("[type=checkbox], [type=radio]")) {
    return control.checked !== control.defaultChecked;
  }
  if (control.matches("select")) {
    const initial = control.querySelector("[selected]") ?? control.options[0];
    return control.selectedOptions[0] !== initial;
  }
  return control.matches(TYPED_INTO) && control.value !== control.defaultValue;
}

// A form of ticks and menus alone is a choice of what to act on, and holds no work.
function holdsWork(form) {
  if ("unsaved" in form.dataset) return true;
  const controls = [...form.elements];
  const takesTyping = controls.some((control) => control.matches(TYPED_INTO));
  return touched.has(form) && takesTyping && controls.some(isChanged);
}

export function unsavedForms() {
  return [...document.querySelectorAll("form[method=post]")].filter(holdsWork);
}

export function markSaved(form) {
  touched.delete(form);
  delete form.dataset.unsaved;
}

addEventListener("input", ({ target }) => target.form && touched.add(target.form));
addEventListener("beforeunload", (event) => unsavedForms().length && event.preventDefault());
