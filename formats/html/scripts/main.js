// Joins the controls to the panels, which all show one tree, one search and one selected node.
// A control only changes the address, and `update` makes the page show what that says.

const address = new Address(update);
const actions = {
  select(node) {
    const { tree, top } = shown;
    if (!tree.holds(top, node) && !tree.holds(node, top)) actions.zoom(ROOT);
    select(node);
    if (!tree.isGroup(node)) address.keep("routine", tree.routines[node]);
  },
  /** `path` has the routines of a call in a thread, the innermost first. */
  selectCall(thread, path) {
    const node = shown.tree.find(thread, path);
    if (node === NONE) actions.selectRoutine(path[0]);
    else actions.select(node);
  },
  selectRoutine: (routine) =>
    shown.spots.has(routine) && actions.select(shown.spots.get(routine).heaviest),
  zoom: (node) => address.go({ zoom: node || "" }),
  showRange: (range, gesture) => address.go({ frames: Address.written(range), zoom: "", routine: "" }, gesture),
  showView: (view, gesture) => address.go({ chart: Address.written(view) }, gesture),
};
const shown = { node: ROOT, top: ROOT };
const flameGraph = new FlameGraph(actions);
const tables = [new HotSpotTable(actions), new CallTreeTable(actions)];
const panels = [flameGraph, ...tables, new Details(actions), new SourcePanel()];
const videoChart = video && new VideoChart(actions);
const lanes = series.lanes && new Lanes(actions);
const darkSystem = matchMedia("(prefers-color-scheme: dark)");
const lastSeen = new Map();

/** Whether any of these fields has changed since the last question about the same ones. */
function changed(...names) {
  const [key, now] = [String(names), JSON.stringify(names.map((name) => address.get(name)))];
  return lastSeen.get(key) !== now && Boolean(lastSeen.set(key, now));
}

function update() {
  const first = !shown.tree;
  if (changed("view") && !first) return location.reload();
  if (changed("theme")) showTheme(!first);
  const asked = address.range("frames");
  const range = asked && video.range(asked[0], asked[1] - 1);
  if (changed("frames")) {
    shown.threads = range ? video.threads(range) : profile.threads;
    lanes?.show(range);
  }
  if (changed("frames", "chart")) videoChart?.show(range, address.range("chart"));
  const newTree = changed("frames", "thread", "by");
  if (newTree) showTree(range);
  if (changed("frames", "thread", "by", "search")) showSearch(newTree);
  if (changed("frames", "thread", "by", "zoom")) {
    const node = Number(address.get("zoom"));
    shown.top = Number.isInteger(node) && shown.tree.holds(ROOT, node) ? node : ROOT;
    flameGraph.zoom(shown.top);
  }
}

function select(node) {
  shown.node = node;
  for (const panel of panels) panel.select(node);
}

function showTheme(redraw) {
  const theme = address.get("theme");
  const dark = theme ? theme === "dark" : darkSystem.matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").setAttribute("aria-pressed", dark);
  if (redraw) for (const chart of [flameGraph, videoChart, lanes]) chart?.draw();
}

function showTree(range) {
  const measure = listMeasures(address.get("by"));
  const picked = listThreads(shown.threads, measure, address.get("thread"));
  showSummary(shown.threads, range, picked);
  shown.tree = new Tree(
    shown.threads,
    picked === "all" ? workingThreads() : [Number(picked)],
    measure,
  );
  shown.spots = hotSpots(shown.tree);
  const empty = shown.tree.frames === 0;
  const whyNot = range && video.whyNot(range);
  byId("empty").textContent = whyNot
    ? `There is no call tree of ${video.name(range)}: ${whyNot}.`
    : `No calls were recorded${range ? ` in ${video.name(range)}` : ""}.`;
  byId("empty").hidden = !empty;
  byId("graph").hidden = byId("figures").hidden = empty;
}

function showSearch(newTree) {
  byId("search").value = address.get("search");
  shown.search = new Search(shown.tree, address.get("search"));
  byId("matches").textContent = shown.search.describe();
  for (const panel of panels) panel.show(shown.tree, shown.search, shown.spots);
  const linked = shown.spots.get(Number(address.get("routine") || NaN))?.heaviest;
  select(newTree || shown.search.active ? (linked ?? hottest()) : shown.node);
}

/** Of the routines that match the search, the one with the most self time, or change in it. */
function hottest() {
  const weight = (spot) => (COMPARING ? Math.abs(spot.after - spot.before) : spot.self);
  let found = null;
  for (const [routine, spot] of shown.spots) {
    const listed = shown.search.routines[routine] && routine !== profile.elsewhere;
    if (listed && (!found || weight(spot) > weight(found))) found = spot;
  }
  return found?.heaviest ?? ROOT;
}

function setUpFields() {
  const on = (id, type, changes, gesture) =>
    byId(id).addEventListener(type, ({ target }) => address.go(changes(target.value), gesture));
  const otherTheme = () => (document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  on("thread", "change", (thread) => ({ thread, zoom: "", routine: "" }));
  on("measure", "change", (by) => ({ by }));
  on("search", "input", (search) => ({ search, routine: "" }), "typing");
  on("theme", "click", () => ({ theme: otherTheme() }));
  on("whole-run", "click", () => ({ frames: "", zoom: "", routine: "" }));
  darkSystem.addEventListener("change", showTheme);
  onKeys(byId("search"), {
    Enter: () => document.querySelector('[role="tabpanel"]:not([hidden]) .grid').focus(),
    Escape: () => address.go({ search: "" }),
  });
}

if (profile.reversed) {
  byId("flame-title").textContent = "Reversed flame graph: callers below";
  byId("tree-tab").textContent = "Reversed call tree";
}
showNotices();
showPeaksAndSpans();
setUpViews();
setUpTabs(() => tables.forEach((table) => table.select(shown.node))); // Hidden, they cannot scroll.
update();
setUpFields();
setUpShortcuts();
document.querySelector("main").removeAttribute("aria-busy");
