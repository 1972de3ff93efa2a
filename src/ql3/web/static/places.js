// Carries what a person did in a region over to its redrawn copy: focus, ticks and opened parts.

const TICK_BOXES = "input:is([type=checkbox], [type=radio])";
// These differ each time that a form is drawn, and do not say what it acts on.
const PASSING_FIELDS = ["csrf", "mutationId", "seenAtMs"];

function hiddenFields(form) {
  return [...(form?.querySelectorAll("input[type=hidden]") ?? [])]
    .filter((field) => !PASSING_FIELDS.includes(field.name))
    .map((field) => [field.name, field.value]);
}

// Says what an element is for, and not where it stands. So neither a tick nor the focus passes to
// another Task's row, or from a Stop button to the Run button that takes its place.
function identity(element) {
  if (element.id) return element.id;
  const attributes = ["href", "formaction", "name", "value"].map((name) => element.getAttribute(name));
  const label = element.matches("details") ? element.querySelector("summary") : element;
  const words = attributes.some(Boolean) ? "" : label.textContent.trim();
  const fields = element.matches("button") ? hiddenFields(element.form) : [];
  return JSON.stringify([element.parentElement.closest("[id]").id, attributes, words, fields]);
}

// Returns the element of `copy` that stands for one of `region`, if there is one.
function counterpart(element, region, copy) {
  if (element === region) return copy;
  const wanted = identity(element);
  const alike = (root) =>
    [...root.querySelectorAll(element.localName)].filter((other) => identity(other) === wanted);
  return alike(copy)[alike(region).indexOf(element)];
}

function changedTicks(region) {
  return [...region.querySelectorAll(TICK_BOXES)].filter((box) => box.checked !== box.defaultChecked);
}

// Sets the same ticks in `copy`, and tells whether it has a box for each.
export function copyTicks(region, copy) {
  const others = changedTicks(region).map((box) => {
    const other = counterpart(box, region, copy);
    if (other) other.checked = box.checked;
    return other;
  });
  return others.every(Boolean);
}

export function copyOpenParts(region, copy) {
  for (const details of region.querySelectorAll("details")) {
    counterpart(details, region, copy)?.toggleAttribute("open", details.open);
  }
}

// Returns what should have the focus once `copy` is shown, or null if `region` does not hold it.
export function nextFocus(region, copy) {
  const focused = document.activeElement;
  if (!region.contains(focused)) return null;
  const same = counterpart(focused, region, copy);
  if (same && !same.disabled && same.tabIndex >= 0) return same;
  // Tab goes on from the nearest part that is still there, and Enter does nothing.
  const nearest = same && !same.disabled ? same : counterpart(focused.closest("[id]"), region, copy);
  const stand = nearest ?? copy;
  stand.tabIndex = -1;
  return stand;
}

// Tells whether two drawings of a region would look and act the same.
export function areAlike(region, copy) {
  const drawing = (root) => root.outerHTML.replace(/name="mutationId" value="[^"]*"/g, "");
  return drawing(region) === drawing(copy);
}
