// What is on show, kept after the # of the URL, so that Back, reloading and links all work.

/** Browsers limit how often the history may change, so a long gesture writes only in its pauses. */
const WRITES_AT_ONCE = 20;
const PAUSE = 100;

/** Without these fields, the hottest routine is selected. */
const NO_SELECTION = { routine: "", path: "" };

class Address {
  /** A notebook's frame has no URL of its own. */
  #kept = location.protocol !== "about:";
  #fields = new URLSearchParams(location.hash.slice(1));
  /** It stands for the latest click or key press. A key that is held is pressed once. */
  #action = Symbol();
  #gesture = null;
  #writes = 0;
  #waiting = null;

  constructor(changed) {
    this.changed = changed;
    addEventListener("popstate", () => {
      clearTimeout(this.#waiting);
      this.#fields = new URLSearchParams(location.hash.slice(1));
      this.#gesture = this.#waiting = null;
      changed();
    });
    for (const type of ["keydown", "pointerup", "click", "change"]) {
      addEventListener(type, ({ repeat }) => repeat || (this.#action = Symbol()), true);
    }
    addEventListener("focusout", () => (this.#gesture = null));
  }

  get(name) {
    return this.#fields.get(name) ?? "";
  }

  /**
   * An empty value removes its field. What one click or key press changes is one step back, and
   * so are changes in a row with one `gesture`.
   */
  go(changes, gesture = this.#action) {
    const before = String(this.#fields);
    const same = gesture === this.#gesture;
    if (!same && this.#waiting !== null) this.#replace();
    for (const [name, value] of Object.entries(changes)) {
      if (value === "") this.#fields.delete(name);
      else this.#fields.set(name, value);
    }
    if (String(this.#fields) === before) return;
    this.#gesture = gesture;
    if (this.#kept) this.#write(same);
    this.changed();
  }

  #write(isSameStep) {
    this.#writes = isSameStep ? this.#writes + 1 : 0;
    clearTimeout(this.#waiting);
    if (!isSameStep) history.pushState(null, "", `#${this.#fields}`);
    else if (this.#writes < WRITES_AT_ONCE) this.#replace();
    else this.#waiting = setTimeout(() => this.#replace(), PAUSE);
  }

  #replace() {
    clearTimeout(this.#waiting);
    this.#waiting = null;
    history.replaceState(null, "", `#${this.#fields}`);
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
