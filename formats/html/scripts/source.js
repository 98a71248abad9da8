// The selected routine's source, or else its instructions, with each line's figures.

class SourcePanel {
  #box = byId("listing");
  #routine = NONE;

  show(tree) {
    this.tree = tree;
  }

  select(node) {
    const routine = this.tree.routines[node];
    if (routine === this.#routine) return;
    this.#routine = routine;
    const { lines = [], notes = ["It has no lines or instructions."] } =
      profile.listings[routine] ?? {};
    byId("source").hidden = !Object.keys(profile.listings).length;
    byId("source-title").textContent = clipped(this.tree.name(node));
    byId("source-note").textContent = [...notes, "time in the whole run, in all threads"].join(
      " · ",
    );
    const whole = lines.reduce((sum, [, , weight]) => sum + weight, 0);
    const most = lines.reduce((top, [, , weight]) => Math.max(top, weight), 0);
    const cells = (tag, ...contents) => contents.map((content) => element(tag, {}, content));
    const body = element("tbody", {});
    for (const [place, text, weight, figures] of lines) {
      const [hits, self, total] = figures ?? [];
      const shown = figures
        ? [count(hits), amount(self), amount(total), meter(weight, whole)]
        : ["", "", "", ""];
      body.append(
        element(
          "tr",
          { class: most && weight === most ? "hottest" : null },
          ...cells("td", ...shown, place, text),
        ),
      );
    }
    const titles = cells("th", capital(profile.hit ?? ""), "Self", "Total", "Share of the routine", "", "");
    this.#box.replaceChildren(
      lines.length
        ? element("table", {}, element("thead", {}, element("tr", {}, ...titles)), body)
        : "",
    );
    this.#box.scrollTop =
      (body.querySelector(".hottest")?.offsetTop ?? 0) - this.#box.clientHeight / 2;
  }
}
