// Drops the second click of a double click, which may land on the answer to the first.
// This is no module, because a page can be clicked before its modules have run.

{
  // A first click that this page has not seen is the one that led here.
  let mayHaveChangedPage = true;

  function ignoreSecondClick(event) {
    const isOnSubmitButton = event.target.closest("button, input")?.type === "submit";
    if (event.detail <= 1) {
      mayHaveChangedPage = isOnSubmitButton;
    } else if (mayHaveChangedPage || isOnSubmitButton) {
      event.preventDefault();
      event.stopPropagation();
    }
  }

  addEventListener("click", ignoreSecondClick, { capture: true });
}
