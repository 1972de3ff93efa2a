// Shows the next due times while a schedule is typed. Only the latest edit's answer counts.

import { enhance, fetchPage, pause } from "./page.js";

const TYPING_PAUSE_MS = 120;

function previewSchedule(section) {
  let latestEdit = 0;

  async function update() {
    const edit = ++latestEdit;
    await pause(TYPING_PAUSE_MS);
    if (edit !== latestEdit) return;
    const query = new URLSearchParams();
    for (const name of ["cron", "every", "at", "timezone"]) {
      query.set(name, section.querySelector(`[name=${name}]`).value);
    }
    const page = await fetchPage(`${section.dataset.preview}?${query}`);
    if (page && edit === latestEdit) {
      section.querySelector("#preview").replaceChildren(...page.body.children);
    }
  }

  section.addEventListener("input", update);
  update();
}

enhance("[data-preview]", previewSchedule);
