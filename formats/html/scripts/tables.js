// The two tables: hot spots, whose items are routines, and the call tree, whose items are nodes.

const INDENT = 12;
/** What indentation must leave of a row's first cell, in pixels. */
const NAME_ROOM = 190;
/** At first, a row is expanded if it has this much of the time. */
const EXPANDED_SHARE = 0.05;

function unitNote(tree) {
  const unit = profile.nanosecondsPerTick ? "" : ` Figures are in ${profile.unit}.`;
  return unit + (tree.measure === "cpu" ? " Time asleep is left out." : "");
}

class HotSpotTable extends Grid {
  constructor(actions) {
    super("spots", "self", actions);
  }

  show({ plain, search, spots }) {
    this.spots = spots;
    super.show({ tree: plain, search });
  }

  select(node, routine) {
    this.choose(routine);
  }

  refresh() {
    this.items = this.sorted(
      [...this.spots.keys()].filter((at) => this.search.routines[at] && at !== profile.elsewhere),
    );
    const listed = this.search.active ? `${count(this.items.length)} of ` : "";
    const routines = counted(this.spots.size - this.spots.has(profile.elsewhere), "routine");
    const meaning = COMPARING ? "Self, without callees." : "Totals count recursion once.";
    this.note.textContent = `${listed}${routines}. ${meaning}${unitNote(this.tree)}`;
    this.draw();
  }

  value(key, routine) {
    if (key === "name") return profile.names[routine];
    const figure = this.spots.get(routine)[key];
    return figure.self ?? figure; // Each run of a comparison has figures of its own.
  }

  isInlined(routine) {
    return this.spots.get(routine).isInlined;
  }

  routineOf(routine) {
    return routine;
  }

  pick(routine, gesture) {
    this.actions.selectRoutine(routine, gesture);
  }
}

class CallTreeTable extends Grid {
  constructor(actions) {
    super("tree", "total", actions);
    byId("expand").addEventListener("click", () => this.#setUnder(ROOT, true));
    byId("collapse").addEventListener("click", () => this.#setUnder(ROOT, false));
    onKeys(this.box, {
      ArrowLeft: () => this.#goOut(this.chosen),
      ArrowRight: () => this.#goIn(this.chosen),
      "*": () => this.#setUnder(Math.max(this.chosen, ROOT), true),
    });
  }

  isInlined(node) {
    return this.tree.inlined.has(node);
  }

  show({ tree, search }) {
    const heavy = (total) => total >= tree.time * EXPANDED_SHARE;
    if (tree !== this.tree) this.unsearched = Uint8Array.from(tree.totals, heavy);
    // A search opens the way to its matches in a copy, so that clearing it brings the old rows back.
    this.expanded = search.active
      ? search.above.map((above, node) => above | this.unsearched[node])
      : this.unsearched;
    this.expanded[ROOT] = true;
    const [before, after] = [tree.by.before?.totals, tree.by.after?.totals];
    this.columns = { self: tree.selves, total: tree.totals, calls: tree.calls, before, after };
    super.show({ tree, search });
  }

  select(node) {
    if (node === NONE) return this.choose(NONE);
    let opened = false;
    for (let above = this.tree.parents[node]; above !== NONE; above = this.tree.parents[above]) {
      opened ||= !this.expanded[above];
      this.expanded[above] = true;
    }
    if (opened) this.refresh();
    this.choose(node);
  }

  refresh() {
    const { tree, search } = this;
    this.items = [];
    let frames = 0;
    const pending = [ROOT];
    while (pending.length) {
      const node = pending.pop();
      this.items.push(node);
      frames += !tree.isGroup(node);
      if (!this.expanded[node] || tree.isLeaf(node)) continue;
      const children = this.sorted(tree.children(node).filter((child) => search.keeps(child)));
      while (children.length) pending.push(children.pop());
    }
    this.note.textContent = `${count(frames)} of ${counted(tree.frames, "call path")}.${COMPARING ? " Totals, with callees." : ""}${unitNote(tree)}`;
    this.draw();
  }

  value(key, node) {
    return key === "name" ? this.tree.name(node) : this.columns[key][node];
  }

  routineOf(node) {
    return this.tree.routines[node];
  }

  pick(node, gesture) {
    this.actions.select(node, this.routineOf(node), gesture);
  }

  /** Where room runs out, a number stands for the rest of the indentation. */
  buildRow(node) {
    const depth = this.tree.depths[node];
    const levels = Math.max(Math.floor((this.nameWidth - NAME_ROOM) / INDENT), 0);
    const twisty = element("span", { class: "twisty" });
    twisty.style.setProperty("--indent", `${Math.min(depth, levels) * INDENT}px`);
    const level = depth > levels && element("small", {}, `[${depth}]`);
    const row = super.buildRow(node, twisty, level);
    row.setAttribute("aria-level", depth + 1);
    if (!this.tree.isLeaf(node)) {
      row.setAttribute("aria-expanded", Boolean(this.expanded[node]));
      twisty.addEventListener("click", () => this.#set(node, !this.expanded[node]));
    }
    return row;
  }

  #goOut(node) {
    if (this.expanded[node] && !this.tree.isLeaf(node)) this.#set(node, false);
    else if (node > ROOT) this.actions.select(this.tree.parents[node]);
  }

  #goIn(node) {
    if (node === NONE || this.tree.isLeaf(node)) return;
    if (this.expanded[node]) this.moveBy(1);
    else this.#set(node, true);
  }

  #set(node, expanded) {
    this.expanded[node] = expanded;
    this.refresh();
  }

  /** `node` itself ends up expanded, so that its children are listed. */
  #setUnder(node, expanded) {
    this.expanded.fill(expanded, node, this.tree.ends[node]);
    this.#set(node, true);
  }
}
