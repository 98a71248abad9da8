// The call tree that is on show: columns in preorder, in which a node is a row number.
// Nothing here or elsewhere recurses, since a guest's stack can be deeper than JavaScript's.

const ROOT = 0;
const NONE = -1;

/** The numbers of the threads that count as work: all but the idle one, unless it is alone. */
function workingThreads() {
  const all = [...profile.threads.keys()];
  const working = all.filter((number) => !profile.threads[number].idle);
  return working.length ? working : all;
}

/** A thread's columns for "time", "cpu", "before" or "after". One that never slept has no "cpu". */
function measured(thread, measure) {
  return thread.by[measure] ?? thread.by.time;
}

/** The root is a thread or, for several, their parent. These groups have NONE as their routine. */
class Tree {
  #groupNames = new Map();
  #heaviestFirst = new Map();

  constructor(threads, numbers, measure) {
    const several = numbers.length !== 1;
    const size = numbers.reduce((sum, n) => sum + 1 + threads[n].depths.length, Number(several));
    this.size = size;
    this.measure = measure;
    this.routines = new Int32Array(size).fill(NONE);
    this.depths = new Int32Array(size);
    const blank = () => new Float64Array(size);
    this.by = {};
    for (const each of COMPARING ? ["before", "after"] : ["time", "cpu"]) {
      this.by[each] = { calls: blank(), selves: blank(), totals: blank() };
    }
    Object.assign(this, this.by[measure]);
    this.shortest = new Float64Array(size).fill(NONE);
    this.longest = new Float64Array(size).fill(NONE);
    this.inlined = new Set();

    this.#groupNames.set(ROOT, "All threads");
    let node = Number(several);
    for (const number of numbers) {
      this.#groupNames.set(node, profile.threadNames[number]);
      this.#copy(threads[number], node, Number(several));
      node += 1 + threads[number].depths.length;
    }
    this.#link();
    this.time = this.totals[ROOT];
    this.frames = size - this.#groupNames.size;
  }

  name(node) {
    return this.#groupNames.get(node) ?? profile.names[this.routines[node]];
  }

  /** Without the start that it shares with others. */
  shortName(node) {
    return this.#groupNames.get(node) ?? profile.shortNames[this.routines[node]];
  }

  isGroup(node) {
    return this.routines[node] === NONE;
  }

  isLeaf(node) {
    return this.ends[node] === node + 1;
  }

  /** Whether `node` is `top` or is under it. */
  holds(top, node) {
    return top <= node && node < this.ends[top];
  }

  /** The node of a thread's real calls, which are given innermost first, or NONE. */
  find(thread, path) {
    return this.routines.findIndex((routine, node) => {
      for (const wanted of path) {
        if (this.routines[node] !== wanted || this.inlined.has(node)) return false;
        do node = this.parents[node];
        while (this.inlined.has(node));
      }
      return this.isGroup(node) && this.name(node) === thread;
    });
  }

  /** A new array, in order of first entry. */
  children(node) {
    const children = [];
    for (let child = node + 1; child < this.ends[node]; child = this.ends[child]) {
      children.push(child);
    }
    return children;
  }

  /** The children by total time, in an array that is kept and must not be changed. */
  heaviestFirst(node) {
    if (!this.#heaviestFirst.has(node)) {
      const children = this.children(node).sort((a, b) => this.totals[b] - this.totals[a]);
      this.#heaviestFirst.set(node, children);
    }
    return this.#heaviestFirst.get(node);
  }

  #copy(thread, node, depth) {
    for (const column of ["routines", "shortest", "longest"]) {
      this[column].set(thread[column], node + 1);
    }
    for (const row of thread.inlined) this.inlined.add(node + 1 + row);
    this.depths[node] = depth;
    thread.depths.forEach((below, row) => (this.depths[node + 1 + row] = depth + below));
    for (const [measure, columns] of Object.entries(this.by)) {
      const own = measured(thread, measure);
      for (const [name, column] of Object.entries(columns)) column.set(own[name], node + 1);
      for (const group of new Set([ROOT, node])) columns.totals[group] += own.time;
    }
  }

  /** Works out each node's parent, and the node after its last descendant. */
  #link() {
    this.parents = new Int32Array(this.size);
    this.ends = new Int32Array(this.size).fill(this.size);
    const open = [];
    for (let node = 0; node < this.size; node++) {
      while (open.length > this.depths[node]) this.ends[open.pop()] = node;
      this.parents[node] = open.at(-1) ?? NONE;
      open.push(node);
    }
  }
}
