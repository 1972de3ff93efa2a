// Small conveniences that a control asks for with an attribute.

function submitOnChange({ target }) {
  if ("submit" in target.dataset) target.form.requestSubmit();
}

function tickAllTasks({ target }) {
  if (!("all" in target.dataset)) return;
  for (const box of target.form.querySelectorAll("[name=taskId]")) box.checked = target.checked;
}

function selectOnFocus({ target }) {
  if (target.matches?.("[data-select]")) target.select();
}

addEventListener("change", submitOnChange);
addEventListener("change", tickAllTasks);
addEventListener("focusin", selectOnFocus);
