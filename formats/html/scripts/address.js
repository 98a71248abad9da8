// What is on show, kept after the # of the URL, so that Back, reloading and links all work.

const KEEP_DELAY = 100;

class Address {
  /** A notebook's frame has no URL of its own. */
  #kept = location.protocol !== "about:";
  #gesture = null;
  #keeping = 0;
  #fields = new URLSearchParams(location.hash.slice(1));

  constructor(changed) {
    this.changed = changed;
    addEventListener("popstate", () => {
      this.#fields = new URLSearchParams(location.hash.slice(1));
      this.#gesture = null;
      changed();
    });
  }

  get(name) {
    return this.#fields.get(name) ?? "";
  }

  /** An empty value removes its field. Changes in a row with one `gesture` are one step back. */
  go(changes, gesture = null) {
    const before = String(this.#fields);
    for (const [name, value] of Object.entries(changes)) {
      if (value === "") this.#fields.delete(name);
      else this.#fields.set(name, value);
    }
    if (String(this.#fields) === before) return;
    const same = gesture !== null && gesture === this.#gesture;
    this.#gesture = gesture;
    if (this.#kept) history[same ? "replaceState" : "pushState"](null, "", `#${this.#fields}`);
    this.changed();
  }

  /** Puts what is already on show into the link, and adds no step to go back by. */
  keep(name, value) {
    this.#fields.set(name, value);
    clearTimeout(this.#keeping); // Browsers limit how often the history may change.
    const write = () => history.replaceState(null, "", `#${this.#fields}`);
    if (this.#kept) this.#keeping = setTimeout(write, KEEP_DELAY);
  }

  /** A range of video frames, which is written as their first and last numbers. */
  range(name) {
    const [, first, last = first] = this.get(name).match(/^(\d+)(?:-(\d+))?$/) ?? [];
    if (!video || !first) return null;
    const ends = [first, last].map((number) => clamp(number - video.first, 0, video.count - 1));
    return [Math.min(...ends), Math.max(...ends) + 1];
  }

  static written(range) {
    return range
      ? [...new Set([range[0], range[1] - 1])].map((at) => video.first + at).join("-")
      : "";
  }
}
