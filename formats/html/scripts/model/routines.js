// A tree's figures by routine, whatever the path that led to it.

/** The sum of some frames, given in preorder. Time counts once where one is inside another. */
class Sum {
  calls = 0;
  self = 0;
  total = 0;
  frames = 0;
  /** Self times, in a comparison. */
  before = 0;
  after = 0;
  heaviest = NONE;
  isInlined = true;
  #openUntil = 0;

  /** In a reversed tree, only a routine's frame at the top level has its own figures: `isOwn`. */
  add(tree, node, isOwn) {
    const outermost = this.#openUntil <= node;
    this.frames++;
    this.isInlined &&= tree.inlined.has(node);
    if (isOwn) this.self += (profile.reversed ? tree.totals : tree.selves)[node];
    if (COMPARING) this.before += tree.by.before.selves[node];
    if (COMPARING) this.after += tree.by.after.selves[node];
    // An inner frame is in the same samples as the outer one.
    if (isOwn && (outermost || !profile.sampled)) this.calls += tree.calls[node];
    if (!outermost) return;
    this.#openUntil = tree.ends[node];
    this.total += tree.totals[node];
    if (this.heaviest === NONE || tree.totals[node] > tree.totals[this.heaviest]) {
      this.heaviest = node;
    }
  }
}

/** A Map with the Sum of the frames that have each key. A frame whose key is null is in none. */
function sumsBy(tree, keyOf, calleeOf = (node) => node) {
  const sums = new Map();
  for (let node = 0; node < tree.size; node++) {
    const key = tree.isGroup(node) ? null : keyOf(node);
    if (key === null) continue;
    if (!sums.has(key)) sums.set(key, new Sum());
    sums.get(key).add(tree, node, !profile.reversed || tree.isGroup(tree.parents[calleeOf(node)]));
  }
  return sums;
}

/** By routine. */
function hotSpots(tree) {
  return sumsBy(tree, (node) => tree.routines[node]);
}

/** The frames of `routine`, by their parent's routine, which is NONE at the top level. */
function aboveRoutine(tree, routine) {
  const { routines, parents } = tree;
  const hasKey = (node) => !(profile.reversed && tree.isGroup(parents[node]));
  const keyOf = (node) =>
    routines[node] === routine && hasKey(node) ? routines[parents[node]] : null;
  return sumsBy(tree, keyOf, (node) => parents[node]);
}

/** The frames directly under those of `routine`, by their routine. */
function belowRoutine(tree, routine) {
  const { routines, parents } = tree;
  const keyOf = (node) => (routines[parents[node]] === routine ? routines[node] : null);
  return sumsBy(tree, keyOf, (node) => parents[node]);
}
