// Writes the cron expression of a common schedule, and recognizes one that is typed or stored.

import { write } from "./editor-fields.js";
import { enhance } from "./page.js";

const OWN_EXPRESSION = "own";
const PLACEHOLDER = /\{(\w+)\}/g;
// The values that the controls can show.
const SHOWN = {
  minute: "[0-5]?\\d",
  hour: "[01]?\\d|2[0-3]",
  weekday: "[0-6]",
  day: "[1-9]|1\\d|2[0-8]|L",
};

// Returns the values with which a pattern gives an expression, or null if it cannot give it.
function valuesIn(expression, pattern) {
  const source = pattern
    .replaceAll("*", "\\*")
    .replace(PLACEHOLDER, (_, name) => `(?<${name}>${SHOWN[name]})`);
  const match = new RegExp(`^${source}$`).exec(expression.trim().replace(/[ \t]+/g, " "));
  return match && { ...match.groups };
}

function offerCommonSchedules(box) {
  const cron = box.closest("form").elements.cron;
  const menu = box.querySelector("[data-pattern]");
  const weekday = box.querySelector("[data-part=weekday]");
  const day = box.querySelector("[data-part=day]");
  const time = box.querySelector("[data-part=time]");

  function showNeededControls() {
    weekday.closest("label").hidden = !menu.value.includes("{weekday}");
    day.closest("label").hidden = !menu.value.includes("{day}");
    time.closest("label").hidden = !menu.value.includes("{hour}");
  }

  function writeExpression({ target }) {
    if (!time.value) {
      if (target === time) return; // It is half typed.
      time.value = time.defaultValue;
    }
    const [hour, minute] = time.value.split(":").map(Number);
    const values = { hour, minute, weekday: weekday.value, day: day.value };
    write(cron, menu.value.replace(PLACEHOLDER, (_, name) => values[name]));
  }

  function showValues(values) {
    if (values.weekday) weekday.value = values.weekday;
    if (values.day) day.value = values.day;
    if (!values.hour) return;
    const text = `${values.hour.padStart(2, "0")}:${values.minute.padStart(2, "0")}`;
    if (time.value !== text) time.value = text; // Setting it would interrupt the typing in it.
  }

  function readExpression() {
    const choice = [...menu.options].find(({ value }) => valuesIn(cron.value, value));
    menu.value = choice?.value ?? OWN_EXPRESSION;
    if (choice) showValues(valuesIn(cron.value, choice.value));
    showNeededControls();
  }

  box.addEventListener("input", writeExpression);
  cron.addEventListener("input", readExpression);
  readExpression();
  box.hidden = false;
}

enhance(".common-schedule", offerCommonSchedules);
