// Numbers and names as people read them, in the same style as the text table.

/** By the number of decimals. */
const DECIMALS = [0, 1, 2].map(
  (digits) =>
    new Intl.NumberFormat("en", {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      roundingMode: "halfEven",
    }),
);
const TIME_UNITS = [
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
];
const CALL = profile.call;
const CALLS_TITLE = capital(`${CALL}s`);
const LONGEST_NAME = 120;

/** Rounds as Python does: the number's exact value, and a half to the even digit. */
function rounded(number, digits) {
  return DECIMALS[digits].format(Number.isInteger(number) ? number : number.toFixed(60));
}

function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** For a name that stands in a sentence. */
function clipped(name) {
  if (name.length <= LONGEST_NAME) return name;
  return `${name.slice(0, LONGEST_NAME / 2)}…${name.slice(-LONGEST_NAME / 2)}`;
}

/** In full, unless it is above 2^53, where JavaScript has lost its last digits. */
function count(number) {
  return number > Number.MAX_SAFE_INTEGER ? `≈${number.toExponential(6)}` : rounded(number, 0);
}

function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

function duration(nanoseconds) {
  for (const [unit, size] of TIME_UNITS) {
    if (nanoseconds >= size * 0.999995) return `${rounded(nanoseconds / size, 2)} ${unit}`;
  }
  return nanoseconds ? `${count(nanoseconds)} ns` : "0";
}

/** A time in the unit that suits its size, or a count of cycles or the like. */
function amount(ticks) {
  return profile.nanosecondsPerTick ? duration(ticks * profile.nanosecondsPerTick) : count(ticks);
}

/** An amount that always says its unit. */
function worded(ticks) {
  return profile.nanosecondsPerTick ? amount(ticks) : `${amount(ticks)} ${profile.unit}`;
}

function share(part, whole) {
  return whole ? `${rounded((part / whole) * 100, 1)}%` : "-";
}

function change(ticks) {
  return ticks ? `${ticks > 0 ? "+" : "−"}${amount(Math.abs(ticks))}` : "0";
}

/** The arrow says what a colour would. */
function growth(before, after) {
  if (before === after) return "same";
  if (!before) return "▲ new";
  return `${after > before ? "▲" : "▼"} ${rounded((Math.abs(after - before) / before) * 100, 2)}%`;
}

/** The growth, on the colour that the flame graph has for it. */
function trend(before, after) {
  const style = after > before ? "grown" : after < before ? "shrunk" : "same";
  return element("span", { class: `share ${style}` }, growth(before, after));
}

/** A share, written on a bar of that length. */
function meter(part, whole) {
  const bar = element("span", { class: "share" }, share(part, whole));
  bar.style.setProperty("--share", `${whole ? (100 * part) / whole : 0}%`);
  return bar;
}

/** A name whose start, which others share, is the first to give way when room is short. */
function label(name, shortName, style = "") {
  const scope = name.slice(0, name.length - shortName.length);
  return element(
    "span",
    { class: `name ${style}`, title: name },
    scope && element("span", { class: "scope" }, scope),
    element("span", {}, shortName),
  );
}
