// The selected routine's source, or else its instructions, with each line's figures.

class SourcePanel {
  #box = byId("listing");
  #routine = null;

  show({ plain }) {
    byId("source").hidden = !Object.keys(profile.listings).length || !plain.frames;
  }

  select(node, routine) {
    if (routine === this.#routine) return;
    this.#routine = routine;
    const { lines, notes } = profile.listings[routine] ?? { lines: [], notes: [] };
    const { titles, rows } = COMPARING ? changedLines(lines) : runLines(lines);
    const scope = COMPARING
      ? "the lines whose self figure changed, in all threads"
      : "figures of the whole run, in all threads";
    byId("source-title").textContent = clipped(profile.names[routine] ?? "Source");
    byId("source-note").textContent = lines.length
      ? [...notes, scope].join(" · ")
      : whyNoLines(routine);

    const most = rows.reduce((top, { weight }) => Math.max(top, weight), 0);
    const cells = (tag, contents) => contents.map((content) => element(tag, {}, content));
    const body = element("tbody", {});
    rows.forEach(({ weight, figures }, at) => {
      const [place, text] = lines[at];
      const style = most && weight === most ? "hottest" : null;
      body.append(element("tr", { class: style }, ...cells("td", [...figures, place, text])));
    });
    const head = element("thead", {}, element("tr", {}, ...cells("th", [...titles, "", ""])));
    this.#box.replaceChildren(lines.length ? element("table", {}, head, body) : "");
    const longest = lines.reduce((length, [place]) => Math.max(length, place.length), 0);
    this.#box.style.setProperty("--label-room", `${longest + 2}ch`);
    this.#box.hidden = !lines.length;
    this.#box.scrollTop =
      (body.querySelector(".hottest")?.offsetTop ?? 0) - this.#box.clientHeight / 2;
  }
}

function whyNoLines(routine) {
  if (routine === NONE) return "Select a routine to see its lines.";
  return routine in profile.listings
    ? "No line's self figure changed."
    : "No lines or instructions were recorded in it.";
}

function runLines(lines) {
  const whole = lines.reduce((sum, [, , weight]) => sum + weight, 0);
  const written = ([hits, self, total], weight) => [
    count(hits),
    amount(self),
    amount(total),
    meter(weight, whole),
  ];
  return {
    titles: [capital(profile.hit), "Self", "Total", "Share of the routine"],
    rows: lines.map(([, , weight, figures]) => ({
      weight,
      figures: figures ? written(figures, weight) : ["", "", "", ""],
    })),
  };
}

function changedLines(lines) {
  return {
    titles: ["Before", "After", "Change", ""],
    rows: lines.map(([, , before, after]) => ({
      weight: Math.abs(after - before),
      figures: [amount(before), amount(after), change(after - before), trend(before, after)],
    })),
  };
}
