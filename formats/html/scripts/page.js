// The profile, and the few tools that every panel uses to build its part of the page.

const byId = (id) => document.getElementById(id);
const whole = JSON.parse(byId("profile").textContent);
const askedView = () => new URLSearchParams(location.hash.slice(1)).get("view") ?? "";
const [VIEW = "", , packedView] =
  whole.views?.find(([key, , packed]) => packed && key === askedView()) ?? [];
/** The figures of the view that is on show: time, a counter, or either with inlined code folded. */
const profile = packedView ? await unpacked(packedView) : whole;
/** The video frames and the timeline, which are packed since they can be long. */
const series = profile.series ? await unpacked(profile.series) : {};
const COMPARING = Boolean(profile.compared);
const CANVAS_FONT = "12px system-ui, sans-serif";
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

function unpacked(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

/** How many of `sorted` are at most `value`. */
function countUpTo(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A new element. Strings among `children` become text, and false values are left out. */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null) made.setAttribute(name, value);
  }
  made.append(...children.filter(Boolean));
  return made;
}

/** The contents of a description list, from [term, description] pairs. */
function pairs(entries) {
  return entries
    .filter(Boolean)
    .flatMap(([term, text]) => [element("dt", {}, term), element("dd", {}, text)]);
}

/** A figure in large type, for a description list, with a remark under it. */
function headline(term, figure, remark) {
  const description = element("dd", {}, element("b", {}, figure), element("small", {}, remark));
  return element("div", {}, element("dt", {}, term), description);
}

/** Runs `actions[key]` for each key that is pressed on `target` itself. */
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const chord = event.ctrlKey || event.metaKey || event.altKey;
    if (event.target !== target || chord || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

/** A value that theme.css sets for the current theme. */
function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Clears `canvas` at a new size, and gives a context that draws sharply in CSS pixels. */
function blankCanvas(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = CANVAS_FONT;
  context.textBaseline = "middle";
  return context;
}

/** Shows `children` beside the pointer, on whichever side has room. */
function showTooltip(event, ...children) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...children);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const below = event.clientY + 18;
  tooltip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - width - 20)}px`;
  tooltip.style.top = `${below + height < innerHeight ? below : event.clientY - height - 8}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

document.addEventListener("scroll", hideTooltip, { capture: true });
