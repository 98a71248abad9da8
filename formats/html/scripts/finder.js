// The search field. A search looks past the zoom and the picked thread when they hide all matches.

class Finder {
  #field = byId("search");
  #wider = byId("wider");
  /** The fields of the address as they were before the search, while only it has changed them. */
  #home = null;
  #isTyping = false;

  constructor(address, shown, actions) {
    Object.assign(this, { address, shown });
    this.#field.addEventListener("input", () => this.#find(this.#field.value, "typing"));
    this.#wider.addEventListener("click", () => {
      address.go(this.#outside(shown.search).threads ? { zoom: "", thread: "" } : { zoom: "" });
      this.#field.focus();
    });
    onKeys(this.#field, {
      Enter: () => {
        this.#home = null;
        actions.select(shown.node, shown.routine);
        document.querySelector('[role="tabpanel"]:not([hidden]) .grid').focus();
      },
      Escape: () => this.#find(""),
    });
  }

  show() {
    const { search, plain, tree } = this.shown;
    if (!this.#isTyping) this.#home = null;
    this.#field.value = this.address.get("search");
    const { zoom, threads } = this.#outside(search);
    const found = plain === tree ? search : new Search(plain, this.#field.value);
    byId("matches").textContent =
      threads && !found.sum.frames ? "None in this thread" : found.describe();
    this.#wider.hidden = !(zoom || threads);
    this.#wider.textContent = threads
      ? `Show ${count(threads)} in other threads`
      : `Show ${count(zoom)} outside the zoom`;
  }

  /** How many matching frames the zoom hides, and how many the other threads have. */
  #outside(search) {
    if (!search.active) return { zoom: 0, threads: 0 };
    const { threads, picked, top } = this.shown;
    const others = picked === "all" ? [] : workingThreads().filter((at) => at !== Number(picked));
    return {
      zoom: search.sum.frames - search.countUnder(top) - this.#aboveZoom(search),
      threads: search.countIn(others.map((number) => threads[number])),
    };
  }

  #aboveZoom(search) {
    const { tree, top } = this.shown;
    let frames = 0;
    for (let at = tree.parents[top]; at !== NONE; at = tree.parents[at])
      frames += search.matches(at);
    return frames;
  }

  /** Each text starts from what was on show before the search, so no text brings that back. */
  #find(text, gesture) {
    const { address, shown } = this;
    const now = Object.fromEntries(
      ["thread", "zoom", "routine", "path"].map((name) => [name, address.get(name)]),
    );
    const home = this.#home ?? now;
    this.#isTyping = true;
    address.go({ ...home, search: text, ...(text.trim() && NO_SELECTION) }, gesture);
    const { zoom, threads } = this.#outside(shown.search);
    if (threads && !shown.search.sum.frames) address.go({ thread: "", zoom: "" }, gesture);
    else if (zoom && zoom === shown.search.sum.frames) address.go({ zoom: "" }, gesture);
    this.#isTyping = false;
    this.#home = text ? home : null;
    if (shown.search.active && shown.search.sum.frames) this.#scrollToMatches();
  }

  /** The flame graph goes to the top of the window, unless the table's first rows are in view. */
  #scrollToMatches() {
    const { bottom } = document.querySelector("header").getBoundingClientRect();
    const [graph, tables] = ["graph", "tables"].map((id) => byId(id).getBoundingClientRect().top);
    if (graph < bottom || tables + 6 * ROW_HEIGHT > innerHeight) scrollBy(0, graph - bottom - 8);
  }
}
