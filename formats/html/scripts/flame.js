// The flame graph: callers above callees, the heaviest on the left, on a canvas.

const LEVEL_HEIGHT = 22;
const NARROWEST_LABEL = 20;

/** The first of `names` that fits, or else the start of the last. */
function fitted(context, names, room) {
  const widthOf = (name) => context.measureText(name).width;
  const whole = names.find((name) => widthOf(name) <= room);
  if (whole) return whole;
  const letters = [...names.at(-1)];
  const kept = Math.floor((letters.length * (room - 12)) / widthOf(names.at(-1)));
  return kept < 2 ? "" : `${letters.slice(0, kept).join("")}…`;
}

class FlameGraph {
  #box = byId("flame");
  #canvas = this.#box.querySelector("canvas");
  #levels = [];
  #leastLevels = 0;
  #top = ROOT;
  #selected = ROOT;
  #isMissing = false;
  #isClicked = false;

  constructor(actions) {
    this.actions = actions;
    this.#box.addEventListener("scroll", () => this.draw());
    // Laying out changes the size again, which an observer must not do in its own turn.
    new ResizeObserver(() => requestAnimationFrame(() => this.#layOut())).observe(this.#box);
    this.#canvas.addEventListener("mousemove", (event) => this.#hover(event));
    this.#canvas.addEventListener("mouseleave", hideTooltip);
    this.#canvas.addEventListener("click", (event) => this.#click(event));
    byId("zoom-out").addEventListener("click", () => actions.zoom(ROOT));
    onKeys(this.#box, {
      ArrowUp: () => this.#moveTo(this.tree.parents[this.#selected]),
      ArrowDown: () => this.#moveTo(this.tree.heaviestFirst(this.#selected)[0]),
      ArrowLeft: () => this.#moveTo(this.#sibling(-1)),
      ArrowRight: () => this.#moveTo(this.#sibling(1)),
      Home: () => this.#moveTo(ROOT),
      Enter: () => actions.zoom(this.#selected),
      Escape: () => actions.zoom(ROOT),
    });
  }

  show({ tree, search }) {
    const same = tree === this.tree;
    this.tree = tree;
    this.search = search;
    if (same) return this.draw();
    this.#selected = this.#top = ROOT;
    this.#levels = [];
    this.#leastLevels = 0;
  }

  select(node) {
    this.#selected = Math.max(node, ROOT);
    // A frame that is too narrow to draw is in the grey box under one of its callers.
    let drawn = this.#selected;
    while (drawn !== NONE && !this.#isDrawn(drawn)) drawn = this.tree.parents[drawn];
    if (this.tree.holds(this.#top, drawn)) this.#scrollTo(drawn, Number(drawn !== node));
    this.draw();
  }

  /** `isMissing` says that the zoom is on a call path that this tree lacks. */
  zoom(node, isMissing) {
    this.#top = node;
    this.#isMissing = isMissing;
    byId("zoom-out").setAttribute("aria-disabled", node === ROOT && !isMissing);
    this.#layOut();
    this.#scrollTo(node, 3);
  }

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.#box;
    const context = blankCanvas(this.#canvas, clientWidth, clientHeight);
    const colours = {
      flames: themed("flames").split(" "),
      ...Object.fromEntries(
        ["muted", "text", "focus", "work", "grown", "shrunk"].map((name) => [name, themed(name)]),
      ),
    };
    const last = Math.min(this.#levels.length, (scrollTop + clientHeight) / LEVEL_HEIGHT);
    for (let depth = Math.floor(scrollTop / LEVEL_HEIGHT); depth < last; depth++) {
      const y = depth * LEVEL_HEIGHT - scrollTop;
      for (const box of this.#levels[depth]) this.#drawBox(context, colours, box, y);
    }
  }

  #layOut() {
    const { tree } = this;
    this.#levels = layOutFlames(tree, this.#top, this.#box.clientWidth);
    // A zoom never shrinks it, so that the page keeps still under the pointer.
    this.#leastLevels = Math.max(this.#leastLevels, this.#levels.length);
    const height = this.#leastLevels * LEVEL_HEIGHT;
    this.#canvas.parentElement.style.height = `${height}px`;

    const narrow = this.#levels.flat().reduce((sum, box) => sum + (box.frames ?? 0), 0);
    const zoomed = `Zoomed in on ${clipped(tree.name(this.#top))}, ${share(tree.totals[this.#top], tree.time)}.`;
    const unzoomed = this.#isMissing
      ? "The call path that you zoomed in on did not run here."
      : "Click a box to zoom in.";
    byId("flame-note").textContent =
      (this.#top === ROOT ? unzoomed : zoomed) +
      (COMPARING ? " Orange and ▲ have grown, and blue and ▼ have shrunk." : "") +
      (tree.inlined.size ? " Inlined functions are in italics." : "") +
      (narrow ? ` Too narrow to draw: ${counted(narrow, "call path")}.` : "");
    this.draw();
  }

  #drawBox(context, colours, box, y) {
    const { tree } = this;
    const { node, left } = box;
    const width = Math.max(box.width - 1, Math.min(box.width, 1));
    const names = box.narrow ? [counted(box.frames, "narrow call path")] : this.#labels(node);
    context.globalAlpha = tree.depths[node] < tree.depths[this.#top] ? 0.55 : 1;
    context.fillStyle = this.#colourOf(box, colours);
    context.beginPath();
    context.roundRect(left, y, width, LEVEL_HEIGHT - 1, width > 8 ? 3 : 0);
    context.fill();
    context.globalAlpha = 1;
    if (width >= NARROWEST_LABEL) {
      context.fillStyle = colours.text;
      context.font = `${tree.inlined.has(node) && !box.narrow ? "italic " : ""}${CANVAS_FONT}`;
      context.fillText(
        fitted(context, names, width - 8),
        left + 5,
        y + LEVEL_HEIGHT / 2,
        width - 8,
      );
    }
    const twin = !tree.isGroup(node) && tree.routines[node] === tree.routines[this.#selected];
    if (!box.narrow && (twin || node === this.#selected)) {
      const line = node === this.#selected ? 2 : 1;
      context.lineWidth = line;
      context.strokeStyle = colours.focus;
      context.strokeRect(left + line / 2, y + line / 2, width - line, LEVEL_HEIGHT - 1 - line);
    }
  }

  /** The longest first. */
  #labels(node) {
    const { tree } = this;
    const names = [tree.name(node), tree.shortName(node)];
    if (!COMPARING) return names;
    const grown = growth(tree.by.before.totals[node], tree.by.after.totals[node]);
    return grown === "same"
      ? names
      : [...names.map((name) => `${grown} ${name}`), `${grown[0]} ${names[1]}`];
  }

  #colourOf({ node, narrow }, { flames, muted, work, grown, shrunk }) {
    const { tree, search } = this;
    if (narrow) return search.active && narrow.some((at) => search.leadsToMatch(at)) ? work : muted;
    if (COMPARING && !(search.active && !search.matches(node))) {
      const [before, after] = [tree.by.before.totals[node], tree.by.after.totals[node]];
      if (before === after) return muted;
      const strength =
        25 + 75 * Math.min((2 * Math.abs(after - before)) / Math.max(before, after), 1);
      return `color-mix(in srgb, ${after > before ? grown : shrunk} ${strength}%, ${muted})`;
    }
    if (!search.matches(node)) return muted;
    return search.active ? work : flames[tree.routines[node] % flames.length];
  }

  #boxAt({ offsetX: x, offsetY: y }) {
    const level = this.#levels[Math.floor((y + this.#box.scrollTop) / LEVEL_HEIGHT)];
    return level?.find((box) => box.left <= x && x < box.left + box.width);
  }

  #hover(event) {
    const { tree } = this;
    const box = this.#boxAt(event);
    this.#canvas.style.cursor = box ? "pointer" : "";
    if (!box) return hideTooltip();
    const title = box.narrow
      ? `${counted(box.frames, "call path")} too narrow to draw`
      : clipped(tree.name(box.node));
    const figures = box.narrow
      ? [["Total", timeAndShare(tree, box.total)]]
      : frameFigures(tree, box.node);
    showTooltip(
      event,
      element("b", {}, title),
      element("dl", { class: "pairs" }, ...pairs(figures)),
    );
  }

  /** A click on narrow frames zooms in on their parent or, failing that, on the heaviest of them. */
  #click(event) {
    const box = this.#boxAt(event);
    if (!box || event.detail > 1) return; // The first of two clicks has moved the boxes.
    const parent = this.tree.parents[box.node];
    const node = box.narrow && parent !== this.#top ? parent : box.node;
    hideTooltip();
    this.#isClicked = true;
    this.actions.select(node);
    this.actions.zoom(node);
    this.#isClicked = false;
  }

  #isDrawn(node) {
    return this.#levels[this.tree.depths[node]]?.some((box) => box.node === node && !box.narrow);
  }

  #sibling(offset) {
    if (this.#selected === ROOT) return NONE;
    const siblings = this.tree.heaviestFirst(this.tree.parents[this.#selected]);
    return siblings[siblings.indexOf(this.#selected) + offset];
  }

  /** Selects `node`, if there is one, and zooms as far as it takes to show it. */
  #moveTo(node = NONE) {
    if (node === NONE) return;
    const { tree } = this;
    this.actions.select(node);
    if (!this.#isDrawn(node)) this.actions.zoom(tree.parents[node]);
    if (!this.#isDrawn(node)) this.actions.zoom(node);
    const figures = frameFigures(tree, node).map((pair) => pair.join(" "));
    byId("flame-selection").textContent = [tree.name(node), ...figures].join(", ");
  }

  /** Brings the level of `node` into view, with `below` more levels under it. */
  #scrollTo(node, below) {
    if (this.#isClicked) return; // The box stays under the pointer.
    const y = this.tree.depths[node] * LEVEL_HEIGHT;
    const least = Math.min(y, y + (1 + below) * LEVEL_HEIGHT - this.#box.clientHeight);
    this.#box.scrollTop = clamp(this.#box.scrollTop, least, y);
  }
}
