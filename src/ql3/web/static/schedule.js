// Shows the next due times while a schedule is typed.

import { latestAnswer } from "./editor-fields.js";
import { enhance } from "./page.js";

const FIELDS = ["cron", "every", "at", "timezone"];

function previewSchedule(section) {
  const preview = section.querySelector("#preview");
  const ask = latestAnswer(section.dataset.preview, (page) => {
    preview.replaceChildren(...(page?.body.children ?? []));
  });

  function update() {
    ask(FIELDS.map((name) => [name, section.querySelector(`[name=${name}]`).value]));
  }

  section.addEventListener("input", update);
  update();
}

enhance("[data-preview]", previewSchedule);
