// The Import page: a report goes when its source changes, and a kept file is not uploaded again.

import { enhance } from "./page.js";

function setUp(form) {
  const forgetKeptFile = () => form.elements.kept?.remove();
  let sentFile = null;

  form.addEventListener("input", ({ target }) => {
    if (target.closest("#report") || target.name === "node") return;
    document.getElementById("findings")?.remove();
  });

  // Whoever checks again with nothing changed here may have written over the file.
  form.addEventListener("submit", ({ submitter }) => {
    if (submitter?.value === "check" && form.elements.checked) forgetKeptFile();
  });

  form.addEventListener("formdata", ({ formData }) => {
    // Choosing the same path again may fire no event, but gives another File.
    const [file] = form.elements.file.files;
    if (file !== sentFile) {
      forgetKeptFile();
      formData.delete("kept");
      sentFile = file;
    }
    if (formData.has("kept") || formData.get("kind") === "pasted") formData.delete("file");
  });

  // The only offer on this page is to upload the file again.
  const beforeOffer = ({ target }) => target.matches("[data-fields]") && forgetKeptFile();
  form.addEventListener("click", beforeOffer, { capture: true });

  // The server would refuse it too, but a browser may not listen until it has sent everything.
  form.elements.file.addEventListener("change", ({ target }) => {
    const isTooLarge = target.files[0]?.size > Number(target.dataset.limit);
    target.setCustomValidity(isTooLarge ? target.dataset.tooLarge : "");
    target.reportValidity();
  });
}

// Checking stores nothing, so a pasted crontab is still unsaved after it.
function guardPastedText({ form }) {
  if (form.elements.kind.value === "pasted") form.dataset.unsaved = "";
}

enhance("#import", setUp);
enhance("#import .primary[value=apply]", guardPastedText);
