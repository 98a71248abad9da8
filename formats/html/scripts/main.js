// Joins the controls to the panels, which all show one tree, one search and one selection.
// A control only changes the address, and `update` makes the page show what that says.

const address = new Address(update);
/**
 * `tree` is drawn, and `plain` has the routines' figures. They are one, unless the tree is reversed
 * or pruned. `node` is NONE when the selected `routine` was pruned.
 */
const shown = { node: ROOT, routine: NONE, top: ROOT };
const actions = {
  select(node, routine = shown.tree.routines[node], gesture = undefined) {
    const { tree, top, keys } = shown;
    const isHidden = node !== NONE && !tree.holds(top, node) && !tree.holds(node, top);
    const path = node === NONE || node === nodeFor(routine) ? "" : keys.keyOf(node);
    const changes = { routine: profile.names[routine] ?? "", path, ...(isHidden && { zoom: "" }) };
    if (isHidden || node !== shown.node || routine !== shown.routine || shown.search.active) {
      address.go(changes, gesture);
    }
  },
  /** `path` has the routines of a call in a thread, the innermost first. */
  selectCall(thread, path) {
    if (shown.tree.find(thread, path) === NONE) {
      const number = profile.threadNames.indexOf(thread);
      const isWork = workingThreads().includes(number);
      address.go({ thread: isWork ? "" : number, zoom: "", ...NO_SELECTION });
    }
    const node = shown.tree.find(thread, path);
    if (node === NONE) actions.selectRoutine(path[0]);
    else actions.select(node);
  },
  selectRoutine: (routine, gesture) =>
    shown.spots.has(routine) && actions.select(nodeFor(routine), routine, gesture),
  zoom: (node, gesture) => address.go({ zoom: node > ROOT ? shown.keys.keyOf(node) : "" }, gesture),
  zoomOnSelection: (gesture) => actions.zoom(shown.node, gesture),
  showRange: (range) => address.go({ frames: Address.written(range), ...NO_SELECTION }),
  showSlowest(routine, range) {
    actions.showRange(range);
    if (!shown.spots.has(routine)) address.go({ thread: "", zoom: "" });
    actions.selectRoutine(routine);
  },
  showView: (view) => address.go({ chart: Address.written(view) }),
  sort: (table, order) => address.go({ [table]: order }),
};
const flameGraph = new FlameGraph(actions);
const tables = [new HotSpotTable(actions), new CallTreeTable(actions)];
const panels = [flameGraph, ...tables, new Details(actions), new SourcePanel()];
const finder = new Finder(address, shown, actions);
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
  const tree = ["frames", "thread", "by"];
  if (changed("table")) openTab(address.get("table"));
  if (changed(...tree)) showTree(range);
  if (changed(...tree, "search")) {
    shown.search = new Search(shown.tree, address.get("search"));
    for (const panel of panels) panel.show(shown);
  }
  for (const table of tables) table.sortBy(address.get(table.box.id));
  if (changed(...tree, "zoom")) {
    const top = shown.keys.nodeOf(address.get("zoom"));
    shown.top = Math.max(top, ROOT);
    flameGraph.zoom(shown.top, top === NONE && address.get("zoom") !== "");
  }
  // A hidden table cannot scroll, so it is given the selection again when its tab opens.
  if (changed(...tree, "search", "routine", "path", "table")) showSelection();
  finder.show();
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
  const picked = (shown.picked = listThreads(shown.threads, measure, address.get("thread")));
  const numbers = picked === "all" ? workingThreads() : [Number(picked)];
  showSummary(shown.threads, range, picked);
  shown.plain = shown.tree = new Tree(shown.threads, numbers, measure);
  if (profile.reshaped && !range) shown.tree = new Tree(profile.reshaped, numbers, measure);
  shown.spots = hotSpots(shown.plain);
  shown.keys = new PathKeys(shown.tree);
  const empty = shown.plain.frames === 0;
  byId("empty").textContent = empty ? whyEmpty(shown.threads, range, picked) : "";
  byId("empty").hidden = !empty;
  byId("graph").hidden = byId("figures").hidden = empty;
}

function showSelection() {
  const { tree, spots, keys } = shown;
  const linked = profile.names.indexOf(address.get("routine"));
  const node = keys.nodeOf(address.get("path"));
  if (node !== NONE && tree.routines[node] === linked) {
    Object.assign(shown, { node, routine: linked });
  } else {
    const routine = spots.has(linked) ? linked : hottest();
    Object.assign(shown, { node: nodeFor(routine), routine });
  }
  for (const panel of panels) panel.select(shown.node, shown.routine);
}

/** The heaviest frame of a routine in the tree that is drawn. */
function nodeFor(routine) {
  if (routine === NONE) return ROOT;
  const { tree, plain, spots } = shown;
  return tree === plain ? spots.get(routine).heaviest : reshapedNode(tree, routine);
}

/** Of the routines that match the search, the one with the most self time, or change in it. */
function hottest() {
  const weight = ({ self, before, after }) =>
    COMPARING ? Math.abs(after.self - before.self) : self;
  let [found, most] = [NONE, -1];
  for (const [routine, spot] of shown.spots) {
    const listed = shown.search.routines[routine] && routine !== profile.elsewhere;
    if (listed && weight(spot) > most) [found, most] = [routine, weight(spot)];
  }
  return found;
}

function setUpFields() {
  const on = (id, type, changes) =>
    byId(id).addEventListener(type, ({ target }) => address.go(changes(target.value)));
  const otherTheme = () => (document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  on("thread", "change", (thread) => ({ thread, zoom: "", ...NO_SELECTION }));
  on("measure", "change", (by) => ({ by }));
  on("theme", "click", () => ({ theme: otherTheme() }));
  darkSystem.addEventListener("change", showTheme);
}

if (profile.reversed) {
  byId("flame-title").textContent = "Reversed flame graph: callers below";
  byId("tree-tab").textContent = "Reversed call tree";
}
showNotices();
showPeaksAndSpans();
setUpViews();
setUpTabs((table) => address.go({ table }));
update();
setUpFields();
setUpShortcuts();
setUpSteadiness();
document.querySelector("main").removeAttribute("aria-busy");
