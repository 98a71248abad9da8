// A sortable table of any length. Only the rows in view are elements.

const ROW_HEIGHT = 26;
/** Browsers limit an element's height, so the rows of a longer table share this many pixels. */
const LONGEST_SCROLL = 8_000_000;

/**
 * Its rows are `items`, which are numbers. A subclass lists them in `refresh()`, gives each column's
 * `value(key, item)` and each row's routine with `routineOf(item)`, and selects with `pick(item)`.
 */
class Grid {
  items = [];
  chosen = NONE;
  #headers;
  /** The column that it is sorted by at first. */
  #usual;
  /** Both clicks of a double click are one gesture. */
  #clicks;
  #track = element("div", { role: "presentation" });
  #sheet = element("div", { role: "presentation", class: "sheet" });
  #body = element("div", { role: "rowgroup" });

  constructor(id, order, actions) {
    this.box = byId(id);
    this.note = byId(`${id}-note`);
    this.actions = actions;
    const columns = [
      ["name", "routine", "Routine"],
      ...(COMPARING
        ? ["before", "after", "change"].map((key) => [
            key,
            key === "change" ? "time" : "calls",
            capital(key),
          ])
        : [
            ["self", "time", "Self"],
            ["total", "time", "Total"],
            ["calls", "calls", CALLS_TITLE],
          ]),
    ];
    this.#headers = new Map(columns.map((column) => [column[0], this.#header(...column)]));
    this.#usual = COMPARING ? "change" : order;
    this.box.dataset.first = this.#usual;
    this.#order(this.#usual, true);
    const head = element("div", { role: "row", "aria-rowindex": 1 }, ...this.#headers.values());
    this.#sheet.append(head, this.#body);
    this.#track.append(this.#sheet);
    this.box.append(this.#track);
    this.box.style.setProperty("--row", `${ROW_HEIGHT}px`);

    this.box.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.box, { box: "border-box" });
    onKeys(this.box, {
      ArrowUp: () => this.moveBy(-1),
      ArrowDown: () => this.moveBy(1),
      PageUp: () => this.moveBy(-this.#rowsInView),
      PageDown: () => this.moveBy(this.#rowsInView),
      Home: () => this.moveBy(-Infinity),
      End: () => this.moveBy(Infinity),
      Enter: () => this.chosen !== NONE && actions.zoomOnSelection(),
      Escape: () => actions.zoom(ROOT),
    });
  }

  show({ tree, search }) {
    this.tree = tree;
    this.search = search;
    const mostCalls = tree.calls.reduce((sum, calls) => sum + calls, 0);
    const wholes = Object.values(tree.by).map(({ totals }) => totals[ROOT]);
    const timeDigits = Math.max(
      ...wholes.map((ticks) => amount(ticks).length + COMPARING),
      profile.nanosecondsPerTick ? 9 : 0,
    );
    this.box.style.setProperty("--time-digits", `${timeDigits}ch`);
    const plainDigits = COMPARING ? timeDigits : count(mostCalls).length;
    this.box.style.setProperty("--call-digits", `${plainDigits}ch`);
    this.box.scrollTop = 0;
    this.refresh();
  }

  /** `order` is a column's key, after a minus sign for the largest first, or "" for the usual. */
  sortBy(order) {
    const asked = order.replace(/^-/, "");
    const [key, descending] = this.#headers.has(asked)
      ? [asked, asked !== order]
      : [this.#usual, true];
    if (key === this.key && descending === this.descending) return;
    this.#order(key, descending);
    this.box.scrollTop = 0;
    this.refresh();
    const [header, box] = [this.#headers.get(key), this.box].map((part) =>
      part.getBoundingClientRect(),
    );
    this.box.scrollLeft += Math.max(header.right - box.right, 0);
  }

  /** Sorts `items` in place by the chosen column. Ties go by total time. */
  sorted(items) {
    const sign = this.descending ? -1 : 1;
    const compare = this.key === "name" ? Grid.#byName : (a, b) => a - b;
    const rank = (item) =>
      this.key === "change"
        ? Math.abs(this.value("after", item) - this.value("before", item))
        : this.value(this.key, item);
    return items.sort(
      (a, b) => sign * compare(rank(a), rank(b)) || this.value("total", b) - this.value("total", a),
    );
  }

  moveBy(rows) {
    const index = clamp(this.items.indexOf(this.chosen) + rows, 0, this.items.length - 1);
    if (this.items.length) this.pick(this.items[index]);
  }

  /** Marks `item`, and scrolls no further than it takes to show it. */
  choose(item) {
    this.chosen = item;
    const index = this.items.indexOf(item);
    if (index >= 0) {
      this.#resize();
      this.box.scrollTop = clamp(this.#first, index - this.#rowsInView + 1, index) * this.#step;
    }
    this.draw();
  }

  draw() {
    this.#resize();
    const first = this.#first;
    this.nameWidth = this.#headers.get("name").offsetWidth;
    const inView = this.items.slice(first, first + this.#rowsInView);
    this.#body.replaceChildren(...inView.map((item, offset) => this.#row(item, first + offset)));
    this.box.setAttribute("aria-rowcount", this.items.length + 1);
    const active = this.#body.querySelector('[aria-selected="true"]');
    if (active) this.box.setAttribute("aria-activedescendant", active.id);
    else this.box.removeAttribute("aria-activedescendant");
  }

  /** A row with the figures of `item`, and `lead` before its name. */
  buildRow(item, ...lead) {
    const routine = this.routineOf(item);
    const group = routine === NONE;
    const style = group
      ? "group"
      : this.search.active && this.search.routines[routine]
        ? "match"
        : "";
    const cell = (key, kind, ...parts) =>
      element("div", { role: "gridcell", class: kind, "data-key": key }, ...parts);
    const time = (key) => [
      element("span", { class: "amount" }, amount(this.value(key, item))),
      meter(this.value(key, item), this.tree.time),
    ];
    const full = this.value("name", item);
    const name = cell(
      "name",
      "routine",
      ...lead,
      label(full, profile.shortNames[routine] ?? full, style),
    );
    if (COMPARING) {
      const [before, after] = [this.value("before", item), this.value("after", item)];
      const difference = element("span", { class: "amount" }, change(after - before));
      return element(
        "div",
        { role: "row" },
        name,
        cell("before", "calls", amount(before)),
        cell("after", "calls", amount(after)),
        cell("change", "time", difference, trend(before, after)),
      );
    }
    const calls = !group && (this.isInlined(item) ? "inlined" : count(this.value("calls", item)));
    return element(
      "div",
      { role: "row" },
      name,
      cell("self", "time", ...(group ? [] : time("self"))),
      cell("total", "time", ...time("total")),
      cell("calls", "calls", calls),
    );
  }

  static #byName = new Intl.Collator("en", { numeric: true }).compare;

  get #rowsInView() {
    return Math.max(1, Math.floor(this.box.clientHeight / ROW_HEIGHT) - 1);
  }

  get #step() {
    return Math.min(ROW_HEIGHT, LONGEST_SCROLL / this.items.length);
  }

  get #first() {
    return Math.round(this.box.scrollTop / this.#step);
  }

  #resize() {
    const outOfView = Math.max(0, this.items.length - this.#rowsInView);
    this.#sheet.style.height = `${this.box.clientHeight}px`;
    this.#track.style.height = `${this.box.clientHeight + outOfView * this.#step}px`;
  }

  #row(item, index) {
    const row = this.buildRow(item);
    row.id = `${this.box.id}-row-${item}`;
    row.setAttribute("aria-rowindex", index + 2);
    row.setAttribute("aria-selected", item === this.chosen);
    row.addEventListener("click", ({ detail, target }) => {
      const clicks = target.matches(".twisty") ? 1 : detail;
      if (clicks < 2) this.#clicks = Symbol();
      this.pick(item, this.#clicks);
      if (clicks === 2) this.actions.zoomOnSelection(this.#clicks);
    });
    return row;
  }

  #header(key, kind, title) {
    const button = element("button", {}, title);
    button.addEventListener("click", () => {
      const descending = key === this.key ? !this.descending : key !== "name";
      this.actions.sort(this.box.id, descending ? `-${key}` : key);
    });
    return element("div", { role: "columnheader", class: kind, "data-key": key }, button);
  }

  #order(key, descending) {
    this.#headers.get(this.key)?.removeAttribute("aria-sort");
    this.#headers.get(key).setAttribute("aria-sort", descending ? "descending" : "ascending");
    this.key = key;
    this.descending = descending;
  }
}
