// Which frames of a tree have some text in their name, in any letter case.

const LOWER_NAMES = profile.names.map((name) => name.toLowerCase());

class Search {
  constructor(tree, text) {
    const wanted = text.trim().toLowerCase();
    this.tree = tree;
    this.active = wanted !== "";
    /** By routine. Without any text, all match. */
    this.routines = LOWER_NAMES.map((name) => name.includes(wanted));
    /** By node: whether a match is somewhere under it. */
    this.above = new Uint8Array(tree.size);
    /** By node: whether it is a match or is under one. */
    this.within = new Uint8Array(tree.size);
    this.sum = new Sum();

    for (let node = ROOT + 1; node < tree.size; node++) {
      if (this.matches(node)) this.sum.add(tree, node);
      this.within[node] = this.matches(node) || this.within[tree.parents[node]];
    }
    for (let node = tree.size - 1; node > ROOT; node--) {
      if (this.leadsToMatch(node)) this.above[tree.parents[node]] = 1;
    }
  }

  matches(node) {
    return !this.tree.isGroup(node) && this.routines[this.tree.routines[node]];
  }

  leadsToMatch(node) {
    return this.matches(node) || this.above[node] === 1;
  }

  /** Whether the call tree lists `node`. */
  keeps(node) {
    return !this.active || this.above[node] === 1 || this.within[node] === 1;
  }

  /** How many frames match, of `top` and those under it. */
  countUnder(top) {
    let frames = 0;
    for (let node = top; node < this.tree.ends[top]; node++) frames += this.matches(node);
    return frames;
  }

  /** How many frames match in some threads, which are in the form of `profile.threads`. */
  countIn(threads) {
    let frames = 0;
    for (const { routines } of threads) for (const at of routines) frames += this.routines[at];
    return frames;
  }

  describe() {
    if (!this.active) return "";
    if (!this.sum.frames) return "No routine matches";
    const { frames, total } = this.sum;
    return `Found in ${counted(frames, "call path")}, with ${share(total, this.tree.time)} of the work`;
  }
}
