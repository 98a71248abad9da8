// The panel on the selected routine: its figures, its callers and its callees.

/** How many callers or callees are listed at first, and how many more with each click. */
const LINKS_AT_ONCE = 50;

function timeAndShare(tree, ticks) {
  return `${worded(ticks)} (${share(ticks, tree.time)})`;
}

/** All that is known of one frame, as [term, text] pairs. */
function frameFigures(tree, node) {
  const routine = !tree.isGroup(node);
  const timed = tree.longest[node] !== NONE;
  if (COMPARING) {
    const both = (column, written) => {
      const [before, after] = [tree.by.before[column][node], tree.by.after[column][node]];
      return `${written(before)} → ${written(after)} (${growth(before, after)})`;
    };
    const own = [
      ["Self", both("selves", amount)],
      [CALLS_TITLE, both("calls", count)],
    ];
    return [["Total", both("totals", amount)], ...(routine ? own : [])];
  }
  const [time, cpu] = [tree.by.time.totals, tree.by.cpu.totals];
  const [title, other] = tree.totals === cpu ? ["With sleep", time] : ["CPU", cpu];
  return [
    ["Total", timeAndShare(tree, tree.totals[node])],
    time[node] !== cpu[node] && [title, worded(other[node])],
    routine && !profile.reversed && ["Self", timeAndShare(tree, tree.selves[node])],
    routine && [CALLS_TITLE, tree.inlined.has(node) ? "inlined" : count(tree.calls[node])],
    timed && ["Shortest call", worded(tree.shortest[node])],
    timed && ["Longest call", worded(tree.longest[node])],
  ].filter(Boolean);
}

class Details {
  #box = byId("details");

  constructor(actions) {
    this.actions = actions;
  }

  show(tree, search, spots) {
    this.tree = tree;
    this.spots = spots;
  }

  select(node) {
    const { tree } = this;
    const title = element("h2", { title: tree.name(node) }, tree.name(node));
    const frame = element(
      "dl",
      { id: "frame", class: "pairs" },
      ...pairs(frameFigures(tree, node)),
    );
    this.#box.replaceChildren(title, ...(tree.isGroup(node) ? [] : this.#routine(node)), frame);
  }

  #routine(node) {
    const { tree } = this;
    const routine = tree.routines[node];
    const spot = this.spots.get(routine);
    const figures = COMPARING
      ? [
          headline("Self before", amount(spot.before)),
          headline("Self after", amount(spot.after), growth(spot.before, spot.after)),
        ]
      : [
          headline("Self", amount(spot.self), share(spot.self, tree.time)),
          headline("Total", amount(spot.total), share(spot.total, tree.time)),
          headline(CALLS_TITLE, count(spot.calls), `by ${counted(spot.frames, "call path")}`),
        ];
    const above = [aboveRoutine(tree, routine), (at) => tree.parents[at]];
    const below = [belowRoutine(tree, routine), (at) => at];
    return [
      element("p", { id: "place", class: "note" }, profile.places[routine]),
      element("dl", { class: "figures" }, ...figures),
      this.#links("callers", "Callers", spot, ...(profile.reversed ? below : above)),
      this.#links("callees", "Callees", spot, ...(profile.reversed ? above : below)),
      ...singleCalls(routine, this.actions),
      element("h3", {}, `Selected call path, under ${clipped(tree.shortName(tree.parents[node]))}`),
    ];
  }

  /** `target` says which node a link leads to, given the heaviest frame that it sums. */
  #links(id, title, spot, sums, target) {
    const list = element("div", { id }, sums.size > 0 && element("h3", {}, title));
    const waiting = [...sums.values()].sort((a, b) => b.total - a.total);
    const addSome = () => {
      const some = waiting.splice(0, LINKS_AT_ONCE);
      const links = some.map((sum) => this.#link(sum, spot, target(sum.heaviest)));
      list.append(...links);
      if (waiting.length) {
        const more = element("button", {}, `${count(waiting.length)} more`);
        more.addEventListener("click", () => {
          more.remove();
          addSome()[0].focus();
        });
        list.append(more);
      }
      return links;
    };
    addSome();
    return list;
  }

  #link(sum, spot, node) {
    const { tree } = this;
    const link = element(
      "button",
      { class: "link" },
      tree.isGroup(node)
        ? element("span", { class: "name" }, "(top level)")
        : label(tree.name(node), tree.shortName(node)),
      element("small", {}, sum.isInlined ? "inlined" : counted(sum.calls, CALL)),
      element("span", { class: "amount" }, amount(sum.total)),
      meter(sum.total, spot.total),
    );
    link.addEventListener("click", () => {
      this.#box.focus(); // The link is about to be replaced.
      this.actions.select(node);
    });
    return link;
  }
}
