// What is clicked stays under the pointer, however the page above and below it changes.

function setUpSteadiness() {
  const main = document.querySelector("main");
  const yielding = [...document.querySelectorAll("#summary, main .bar")];
  const release = () => [main, ...yielding].forEach((part) => (part.style.minHeight = ""));
  let hold = null;

  const before = ({ target }) => {
    const anchor = target.closest?.("main [id]:not([role='row'], #details *)");
    hold = null;
    if (!anchor) return;
    const { top } = anchor.getBoundingClientRect();
    // The page cannot scroll past its ends, so neither what is above nor the whole may shrink.
    const above = yielding
      .map((part) => [part, part.getBoundingClientRect()])
      .filter(([part, box]) => box.bottom <= top || part.contains(anchor));
    const reach = innerHeight - main.getBoundingClientRect().top;
    release();
    for (const [part, { height }] of above) part.style.minHeight = `${height}px`;
    main.style.minHeight = `${reach}px`;
    hold = { anchor, top };
  };
  const after = () => {
    if (!hold?.anchor.offsetParent) return;
    const { bottom } = main.getBoundingClientRect();
    const moved = hold.anchor.getBoundingClientRect().top - hold.top;
    if (bottom - moved < innerHeight) {
      main.style.minHeight = `${main.offsetHeight + innerHeight - bottom + moved}px`;
    }
    scrollBy(0, hold.anchor.getBoundingClientRect().top - hold.top);
  };
  for (const type of ["pointerup", "click"]) {
    addEventListener(type, before, true);
    addEventListener(type, after);
  }
  addEventListener("resize", release);
}
