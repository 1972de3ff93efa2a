// Browses the scripts inside the Task editor, and fills in the fields that run the chosen one.

import { latestAnswer, write } from "./editor-fields.js";
import { enhance } from "./page.js";

function stemOf(path) {
  const name = path.split("/").at(-1);
  return name.replace(/(?<=.)\.[^.]*$/, "");
}

function offerScripts(picker) {
  const field = (name) => picker.closest("form").elements.namedItem(name);
  const search = picker.querySelector("[type=search]");
  const choices = picker.querySelector(".choices");
  let folder = "";
  let suggestedName = "";

  // Like the script's trial, its Task gets the installed packages. A typed name stays.
  function prepareNewTask(path) {
    field("qinglong").checked = true;
    if (!["", suggestedName].includes(field("name").value)) return;
    suggestedName = stemOf(path);
    write(field("name"), suggestedName);
  }

  function take(picked) {
    write(field("command"), picked.dataset.command);
    write(field("cwd"), picked.dataset.cwd);
    const isNewTask = Boolean(field("taskId"));
    if (isNewTask) prepareNewTask(picked.value);
    picker.open = false;
    field("command").focus();
  }

  const ask = latestAnswer(picker.dataset.scripts, (page) => {
    const picked = page?.querySelector("#picked");
    if (picked) return take(picked);
    // The button that had the focus is about to go.
    if (choices.contains(document.activeElement)) choices.focus();
    choices.replaceChildren(...(page?.body.children ?? [picker.dataset.away]));
    choices.scrollTop = 0;
  });

  function list() {
    ask({ folder, text: search.value });
  }

  function choose({ target }) {
    const choice = target.closest("button")?.dataset;
    if (!choice) return;
    if ("file" in choice) return ask({ folder: choice.in, text: search.value, file: choice.file });
    folder = choice.folder;
    search.value = "";
    list();
  }

  picker.addEventListener("toggle", () => picker.open && list());
  search.addEventListener("input", list);
  // Enter would send the whole form.
  search.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  choices.addEventListener("click", choose);
  picker.hidden = false;
}

enhance("[data-scripts]", offerScripts);
