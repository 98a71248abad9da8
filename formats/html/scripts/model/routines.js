// A tree's figures by routine, whatever the path that led to it.

/** The sum of some frames, given in preorder. Time counts once where one is inside another. */
class Sum {
  calls = 0;
  self = 0;
  total = 0;
  frames = 0;
  heaviest = NONE;
  isInlined = true;
  #openUntil = 0;

  constructor() {
    if (!COMPARING) return;
    /** The figures of each run. */
    this.before = { calls: 0, self: 0, total: 0 };
    this.after = { calls: 0, self: 0, total: 0 };
  }

  add(tree, node) {
    const outermost = this.#openUntil <= node;
    const addTo = (sum, { calls, selves, totals }) => {
      sum.self += selves[node];
      // An inner frame is in the same samples as the outer one.
      if (outermost || !profile.sampled) sum.calls += calls[node];
      if (outermost) sum.total += totals[node];
    };
    this.frames++;
    this.isInlined &&= tree.inlined.has(node);
    addTo(this, tree);
    if (COMPARING) addTo(this.before, tree.by.before);
    if (COMPARING) addTo(this.after, tree.by.after);
    if (!outermost) return;
    this.#openUntil = tree.ends[node];
    if (this.heaviest === NONE || tree.totals[node] > tree.totals[this.heaviest]) {
      this.heaviest = node;
    }
  }
}

/** A Map with the Sum of the frames that have each key. A frame whose key is null is in none. */
function sumsBy(tree, keyOf) {
  const sums = new Map();
  for (let node = 0; node < tree.size; node++) {
    const key = tree.isGroup(node) ? null : keyOf(node);
    if (key === null) continue;
    if (!sums.has(key)) sums.set(key, new Sum());
    sums.get(key).add(tree, node);
  }
  return sums;
}

/** By routine. */
function hotSpots(tree) {
  return sumsBy(tree, (node) => tree.routines[node]);
}

/** The frames of `routine`, by their parent's routine, which is NONE at the top level. */
function callersOf(tree, routine) {
  const { routines, parents } = tree;
  return sumsBy(tree, (node) => (routines[node] === routine ? routines[parents[node]] : null));
}

/** The frames directly under those of `routine`, by their routine. */
function calleesOf(tree, routine) {
  const { routines, parents } = tree;
  return sumsBy(tree, (node) => (routines[parents[node]] === routine ? routines[node] : null));
}

/** The node that stands for `routine` in a reversed or pruned tree, or NONE if it was pruned. */
function reshapedNode(tree, routine) {
  const atTop = (node) => Boolean(profile.reversed) && tree.isGroup(tree.parents[node]);
  const sums = sumsBy(tree, (node) => (tree.routines[node] === routine ? atTop(node) : null));
  return (sums.get(true) ?? sums.get(false))?.heaviest ?? NONE;
}
