// The panel on the selected routine: its figures, its callers and its callees.

/** How many callers or callees are listed at first, and how many more with each click. */
const LINKS_AT_ONCE = 50;

function timeAndShare(tree, ticks) {
  return `${worded(ticks)} (${share(ticks, tree.time)})`;
}

function bothSides(before, after, written) {
  return `${written(before)} → ${written(after)}`;
}

/** All that is known of one frame, as [term, text] pairs. */
function frameFigures(tree, node) {
  const routine = !tree.isGroup(node);
  const timed = tree.longest[node] !== NONE;
  if (COMPARING) {
    const both = (column, written) => {
      const [before, after] = [tree.by.before[column][node], tree.by.after[column][node]];
      return `${bothSides(before, after, written)} (${growth(before, after)})`;
    };
    const isCalled = tree.by.before.calls[node] + tree.by.after.calls[node] > 0;
    return [
      ["Total", both("totals", amount)],
      routine && ["Self", both("selves", amount)],
      isCalled && [CALLS_TITLE, both("calls", count)],
    ].filter(Boolean);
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

  show({ tree, plain, spots }) {
    Object.assign(this, { tree, plain, spots });
  }

  select(node, routine) {
    const { tree } = this;
    const name = profile.names[routine] ?? tree.name(node);
    this.#box.replaceChildren(
      element("h2", { title: name }, name),
      ...(this.spots.has(routine) ? this.#routine(routine) : []),
      ...(node === NONE ? [] : this.#frame(node)),
    );
  }

  #frame(node) {
    const { tree } = this;
    const under = () => `Selected call path, under ${clipped(tree.shortName(tree.parents[node]))}`;
    return [
      ...(tree.isGroup(node) ? [] : [element("h3", {}, under())]),
      element("dl", { id: "frame", class: "pairs" }, ...pairs(frameFigures(tree, node))),
    ];
  }

  #routine(routine) {
    const { plain } = this;
    const spot = this.spots.get(routine);
    const compared = (key) => {
      const [before, after] = [spot.before[key], spot.after[key]];
      return headline(capital(key), bothSides(before, after, amount), trend(before, after));
    };
    const calls = spot.isInlined ? "inlined" : count(spot.calls);
    const figures = COMPARING
      ? [compared("self"), compared("total")]
      : [
          headline("Self", amount(spot.self), share(spot.self, plain.time)),
          headline("Total", amount(spot.total), share(spot.total, plain.time)),
          headline(CALLS_TITLE, calls, `by ${counted(spot.frames, "call path")}`),
        ];
    return [
      element("p", { id: "place", class: "note" }, profile.places[routine]),
      element("dl", { class: "figures" }, ...figures),
      this.#links("callers", spot, callersOf(plain, routine), (at) => plain.parents[at]),
      this.#links("callees", spot, calleesOf(plain, routine), (at) => at),
      ...singleCalls(routine, this.actions),
    ];
  }

  /** `target` says which node a link leads to, given the heaviest frame that it sums. */
  #links(id, spot, sums, target) {
    const meaning = COMPARING ? "total before and after" : "share of this routine's total";
    const title = element("h3", {}, capital(id), element("span", {}, meaning));
    const list = element("div", { id }, sums.size > 0 && title);
    const weight = ({ total, before, after }) =>
      COMPARING ? Math.abs(after.total - before.total) : total;
    const waiting = [...sums.values()].sort((a, b) => weight(b) - weight(a) || b.total - a.total);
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
    const { plain, tree } = this;
    const { before, after } = sum;
    // Inlined code has no calls in either run.
    const calls = COMPARING
      ? before.calls + after.calls > 0 && `${count(before.calls)} → ${counted(after.calls, CALL)}`
      : sum.isInlined
        ? "inlined"
        : counted(sum.calls, CALL);
    const time = COMPARING ? bothSides(before.total, after.total, amount) : amount(sum.total);
    const link = element(
      "button",
      { class: "link" },
      plain.isGroup(node)
        ? element("span", { class: "name" }, "(top level)")
        : label(plain.name(node), plain.shortName(node)),
      element("small", {}, calls),
      element("span", { class: "amount" }, time),
      COMPARING ? trend(before.total, after.total) : meter(sum.total, spot.total),
    );
    link.addEventListener("click", () => {
      this.#box.focus({ preventScroll: true }); // The link is about to be replaced.
      if (tree === plain) this.actions.select(node);
      else this.actions.selectRoutine(plain.routines[node]);
    });
    return link;
  }
}
