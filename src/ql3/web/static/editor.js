// The Task editor: the id that a name gives, and the Variables to tick.

import "./common-schedules.js";
import { latestAnswer, write } from "./editor-fields.js";
import { enhance } from "./page.js";
import "./schedule.js";
import "./script-picker.js";

// The id is only a placeholder, so the server makes it anew when the Task is added.
function suggestId(idField) {
  const name = idField.form.elements.namedItem("name");
  const ask = latestAnswer(idField.dataset.suggest, (page) => {
    idField.placeholder = page?.querySelector("output")?.textContent ?? "";
  });
  const update = () => ask({ name: name.value });
  name.addEventListener("input", update);
  if (name.value) update();
}

// Keeps the ticks and the typed names in step. Patterns, and names without a tick, stay.
function offerVariables(picker) {
  const field = picker.closest("form").elements.variables;
  const typedNames = () => field.value.split(/[\s,]+/).filter(Boolean);

  function showTicks() {
    const names = new Set(typedNames());
    for (const box of picker.querySelectorAll("input")) box.checked = names.has(box.value);
  }

  function writeNames({ target: box }) {
    const others = typedNames().filter((name) => name !== box.value);
    write(field, (box.checked ? [...others, box.value] : others).join(" "));
  }

  field.addEventListener("input", showTicks);
  picker.addEventListener("change", writeNames);
  showTicks();
  picker.hidden = false;
}

// A browser cannot point at a wrong field that is folded away, and would say nothing.
function unfold({ target }) {
  const fold = target.closest("details");
  if (fold) fold.open = true;
}

enhance("[data-suggest]", suggestId);
enhance("[data-variables]", offerVariables);
addEventListener("invalid", unfold, { capture: true });
