// The timeline: a lane for each thread or interrupt, with time from left to right, and the markers.

const LANE_LEVEL = 18;
const LANE_LEVELS = 8;
const MOST_LANES = 50;
/** An event's word is its stack above two flags, the lower of which says that it was called. */
const STACK_SHIFT = 2;

class Lanes {
  #box = byId("lanes");
  #rows = [];

  constructor(actions) {
    this.actions = actions;
    const { parents } = series.stacks;
    /** By stack: its depth, and its deepest ancestor that is drawn. */
    this.depths = new Int32Array(parents.length);
    this.drawn = new Int32Array(parents.length);
    parents.forEach((parent, stack) => {
      this.depths[stack] = parent === NONE ? 0 : this.depths[parent] + 1;
      this.drawn[stack] = this.depths[stack] > LANE_LEVELS ? this.drawn[parent] : stack;
    });
    this.threads = series.lanes.threads.map((figures) => {
      const lane = { words: [], starts: [], ends: [] };
      for (let at = 0, time = 0; at < figures.length; at += 3) {
        lane.words.push(figures[at]);
        lane.starts.push((time += figures[at + 1]));
        lane.ends.push((time += figures[at + 2]));
      }
      return lane;
    });
    byId("timeline").hidden = false;
    byId("timeline").addEventListener("toggle", () => this.draw());
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(this.#box);
  }

  show(range) {
    const { frames, markers, markersLeftOut } = series.lanes;
    const kept =
      !frames ||
      (range &&
        frames.filter((at) => range[0] <= at && at < range[1]).length === range[1] - range[0]);
    const ran = this.threads.filter((lane) => lane.words.length);
    [this.from, this.to] = range
      ? video.times(range)
      : [
          ran.reduce((least, lane) => Math.min(least, lane.starts[0]), Infinity),
          ran.reduce((most, lane) => Math.max(most, lane.ends.at(-1)), -Infinity),
        ];
    const inView = (time) => this.from <= time && time < this.to + !range;
    this.markers = kept ? markers.filter(([, time]) => inView(time)) : [];
    const lanes = (kept ? this.threads : [])
      .map((lane, number) => {
        const [low, high] = [countUpTo(lane.ends, this.from), countUpTo(lane.starts, this.to - 1)];
        const { idle } = profile.threads[number];
        return { ...lane, low, high, idle, name: profile.threadNames[number] };
      })
      .filter(({ low, high }) => low < high);
    this.#rows = lanes.slice(0, MOST_LANES).map((lane) => this.#lane(lane));
    if (this.markers.length) this.#rows.unshift(this.#markerRow());
    this.#box.replaceChildren(
      ...this.#rows.flatMap(({ name, canvas }) => [label(name, name), element("div", {}, canvas)]),
    );
    if (range && !this.range) byId("timeline").open = true;
    this.range = range;

    const worst = frames?.length
      ? `, and only the worst ${counted(frames.length, "video frame")} kept theirs`
      : "";
    const notes = kept
      ? [
          lanes.length > 0 && `${worded(this.to - this.from)} from left to right.`,
          lanes.length > MOST_LANES && `Left out: ${counted(lanes.length - MOST_LANES, "lane")}.`,
          this.#rows.some((row) => row.deeper) &&
            `Calls below level ${LANE_LEVELS} show in the tooltip.`,
          markersLeftOut > 0 && `Left out: the last ${counted(markersLeftOut, "marker")}.`,
        ]
      : [
          `The run has too many calls to keep their order here${worst}. Convert a part with --frames, or open the run in Perfetto.`,
        ];
    byId("timeline-note").textContent = notes.filter(Boolean).join(" ");
    this.draw();
  }

  draw() {
    if (!byId("timeline").open) return;
    for (const row of this.#rows) {
      const width = row.canvas.parentElement.clientWidth;
      const context = blankCanvas(row.canvas, width, row.levels * LANE_LEVEL);
      row.draw(context, (time) => clamp((time - this.from) / (this.to - this.from), 0, 1) * width);
    }
  }

  /** `describe` gives the tooltip's lines for a time, a level and the time that a pixel takes. */
  #canvas(name, describe) {
    const canvas = element("canvas", { role: "img", "aria-label": name });
    canvas.addEventListener("mousemove", (event) => {
      const lines = describe(...this.#placeOf(event));
      if (lines.length) showTooltip(event, ...lines.map((line) => element("p", {}, clipped(line))));
      else hideTooltip();
    });
    canvas.addEventListener("mouseleave", hideTooltip);
    return canvas;
  }

  #placeOf({ offsetX, offsetY, target }) {
    const pixel = (this.to - this.from) / target.clientWidth;
    return [this.from + offsetX * pixel, Math.floor(offsetY / LANE_LEVEL) + 1, pixel];
  }

  #markerRow() {
    const describe = (time, level, pixel) => {
      const near = this.markers.filter(([, at]) => Math.abs(at - time) <= 4 * pixel);
      const lines = near.slice(0, 5).map(([name, at]) => `${name}, ${worded(at - this.from)} in`);
      return near.length > 5 ? [...lines, `and ${count(near.length - 5)} more`] : lines;
    };
    const draw = (context, xOf) => {
      context.fillStyle = themed("text");
      this.markers.forEach(([name, time], at) => {
        const room = xOf(this.markers[at + 1]?.[1] ?? this.to) - xOf(time) - 8;
        context.fillRect(xOf(time), 0, 2, LANE_LEVEL);
        if (room >= NARROWEST_LABEL)
          context.fillText(fitted(context, [name], room), xOf(time) + 5, LANE_LEVEL / 2);
      });
    };
    return { name: "Markers", levels: 1, canvas: this.#canvas("Markers", describe), draw };
  }

  #lane(lane) {
    const { parents, routines } = series.stacks;
    let deepest = 1;
    for (let at = lane.low; at < lane.high; at++) {
      deepest = Math.max(deepest, this.depths[lane.words[at] >> STACK_SHIFT]);
    }
    /** The routine at that level, and the one that ran. */
    const stacksAt = (time, level) => {
      const at = countUpTo(lane.ends, time);
      const leaf = lane.words[at] >> STACK_SHIFT;
      if (!(lane.starts[at] <= time) || this.depths[leaf] < level) return [];
      let stack = this.drawn[leaf];
      while (this.depths[stack] > level) stack = parents[stack];
      return stack === leaf ? [leaf] : [stack, leaf];
    };
    const canvas = this.#canvas(`Lane of ${lane.name}`, (time, level) => {
      const [own, leaf] = stacksAt(time, level).map((stack) => profile.names[routines[stack]]);
      return own
        ? [own, leaf && `running ${leaf}`, `${worded(time - this.from)} in`].filter(Boolean)
        : [];
    });
    canvas.addEventListener("click", (event) => {
      const path = [];
      let [stack] = stacksAt(...this.#placeOf(event));
      for (; stack !== undefined && parents[stack] !== NONE; stack = parents[stack]) {
        path.push(routines[stack]);
      }
      if (path.length) this.actions.selectCall(lane.name, path);
    });
    const draw = (context, xOf) => this.#drawCalls(lane, context, xOf);
    return {
      name: lane.name,
      levels: Math.min(deepest, LANE_LEVELS),
      deeper: deepest > LANE_LEVELS,
      canvas,
      draw,
    };
  }

  /** Slices in a row make one box at each level, until that level's routine is called anew. */
  #drawCalls({ words, starts, ends, low, high, idle }, context, xOf) {
    const { parents, routines } = series.stacks;
    const [flames, text] = [themed(idle ? "muted" : "flames").split(" "), themed("text")];
    const [open, filledTo] = [[], []];
    const close = (level) => {
      if (!open[level]) return;
      const { stack, start, end } = open[level];
      const [left, right, y] = [xOf(start), xOf(end), (level - 1) * LANE_LEVEL];
      open[level] = null;
      if (right <= filledTo[level]) return;
      const width = Math.max(right - left - (right - left > 4), 1);
      const routine = routines[stack];
      filledTo[level] = left + width;
      context.fillStyle = flames[routine % flames.length];
      context.fillRect(left, y, width, LANE_LEVEL - 1);
      if (width < NARROWEST_LABEL) return;
      const names = [profile.names[routine], profile.shortNames[routine]];
      context.fillStyle = text;
      context.fillText(fitted(context, names, width - 6), left + 3, y + LANE_LEVEL / 2, width - 6);
    };
    for (let at = low; at < high; at++) {
      const leaf = words[at] >> STACK_SHIFT;
      for (let stack = this.drawn[leaf]; parents[stack] !== NONE; stack = parents[stack]) {
        const level = this.depths[stack];
        const box = open[level];
        if (box?.stack === stack && box.end === starts[at] && !(stack === leaf && words[at] & 1)) {
          box.end = ends[at];
        } else {
          close(level);
          open[level] = { stack, start: starts[at], end: ends[at] };
        }
      }
    }
    open.forEach((box, level) => close(level));
  }
}
