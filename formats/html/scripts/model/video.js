// The video frames, and the call trees of any range of them. A range is [first, after], by index.

class Video {
  #paths = null;

  constructor({ first, work, idle, pauses, parts, whyNot }) {
    Object.assign(this, { first, work, parts, count: work.length });
    this.noParts = whyNot;
    this.lengths = work.map((ticks, at) => ticks + idle[at]);
    let time = 0;
    this.starts = pauses.map((pause, at) => (time += pause + (this.lengths[at - 1] ?? 0)));
    /** The first frame of each part, and the end of the last. */
    this.bounds = [0];
    for (const size of parts?.sizes ?? work.map(() => 1))
      this.bounds.push(this.bounds.at(-1) + size);
    this.worst = work.reduce((worst, ticks, at) => (ticks > work[worst] ? at : worst), 0);
  }

  /** The smallest range of whole parts that holds both frames. */
  range(one, other = one) {
    const [low, high] = [Math.min(one, other), Math.max(one, other)].map((at) => this.#partOf(at));
    return [this.bounds[low], this.bounds[high + 1]];
  }

  times([first, after]) {
    return [this.starts[first], this.starts[after - 1] + this.lengths[after - 1]];
  }

  name([first, after]) {
    const [low, high] = [first, after - 1].map((at) => count(this.first + at));
    return low === high ? `video frame ${low}` : `video frames ${low} to ${high}`;
  }

  /** Why `range` has no call trees, or null if it has. */
  whyNot([first, after]) {
    if (!this.parts) return this.noParts;
    const lost = this.parts.lost.find(([low, high]) => first < high && low < after);
    return lost ? `the timeline dropped events of ${this.name(lost)}, which a capture keeps` : null;
  }

  /** In the form of `profile.threads`. */
  threads(range) {
    const { parents, routines, firsts } = (this.#paths ??= Video.#joined(series.stacks));
    const [calls, selves, sleeps] = [0, 1, 2].map(() => new Float64Array(parents.length));
    const [low, high] = this.whyNot(range)
      ? [1, 0]
      : [range[0], range[1] - 1].map((at) => this.#partOf(at));
    for (let part = low; part <= high; part++) {
      const cells = this.parts.cells[part];
      for (let at = 0; at < cells.length; at += 4) {
        const stack = firsts[cells[at]];
        calls[stack] += cells[at + 1];
        selves[stack] += cells[at + 2];
        sleeps[stack] += cells[at + 3];
      }
    }
    const cpuSelves = selves.map((ticks, stack) => ticks - sleeps[stack]);
    const [totals, cpuTotals] = [selves.slice(), cpuSelves.slice()];
    const children = new Map();
    for (let stack = parents.length - 1; stack >= 0; stack--) {
      const parent = parents[stack];
      if (parent !== NONE && !(calls[stack] || totals[stack] || children.has(stack))) continue;
      if (!children.has(parent)) children.set(parent, []);
      children.get(parent).push(stack);
      if (parent === NONE) continue;
      totals[parent] += totals[stack];
      cpuTotals[parent] += cpuTotals[stack];
    }
    const roots = children.get(NONE)?.reverse() ?? [];
    return profile.threads.map(({ idle }, number) => {
      const [root, stacks, depths] = [roots[number], [], []];
      const pending = root === undefined ? [] : [[root, 0]];
      while (pending.length) {
        const [stack, depth] = pending.pop();
        if (depth) stacks.push(stack);
        if (depth) depths.push(depth);
        for (const child of children.get(stack) ?? []) pending.push([child, depth + 1]);
      }
      const of = (column) => stacks.map((stack) => column[stack]);
      const times = (own, all) => ({
        time: all[root] ?? 0,
        calls: of(calls),
        selves: of(own),
        totals: of(all),
      });
      const by = { time: times(selves, totals), cpu: times(cpuSelves, cpuTotals) };
      return { idle, routines: of(routines), depths, by, inlined: [], shortest: [], longest: [] };
    });
  }

  /** Stacks that only inlined code told apart are one call path, for which the first stands. */
  static #joined(stacks) {
    const { parents, routines } = stacks ?? { parents: [] };
    const [firsts, seen] = [[], new Map()];
    parents.forEach((parent, stack) => {
      const step =
        parent === NONE ? -1 - stack : firsts[parent] * profile.names.length + routines[stack];
      if (!seen.has(step)) seen.set(step, stack);
      firsts.push(seen.get(step));
    });
    return { parents: parents.map((parent) => firsts[parent] ?? NONE), routines, firsts };
  }

  #partOf(frame) {
    return clamp(countUpTo(this.bounds, frame) - 1, 0, this.bounds.length - 2);
  }
}

const video = series.video && new Video(series.video);
