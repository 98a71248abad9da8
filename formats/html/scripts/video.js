// The chart of work per video frame. Where frames outnumber pixels, a bar is the worst of several.

const AXIS_HEIGHT = 16;
/** A bar that is this many times the median is cut off, so that it does not flatten the rest. */
const TALLEST_BAR = 4;

class VideoChart {
  #box = byId("video-chart");
  #canvas = this.#box.querySelector("canvas");
  /** The index of the frame that each bar shows. */
  #bars = [];
  #view = [0, video.count];
  #range = null;
  /** The frames at which the selection began and ended. */
  #anchor = video.worst;
  #cursor = video.worst;
  #dragging = false;
  #hasIdle = video.lengths.some((ticks, at) => ticks > video.work[at]);

  constructor(actions) {
    this.actions = actions;
    byId("video").hidden = false;
    this.#box.setAttribute("aria-valuemin", video.first);
    this.#box.setAttribute("aria-valuemax", video.first + video.count - 1);
    new ResizeObserver(() => this.draw()).observe(this.#box);

    const group = video.parts?.group ?? 1;
    byId("video-limits").textContent = !video.parts
      ? `There are no call trees of video frames: ${video.noParts}.`
      : group > 1
        ? `To keep this file small, video frames are selected in groups of up to ${count(group)}. The worst ones stay single.`
        : "";
    byId("worst-frame").textContent = `Worst: frame ${count(video.first + video.worst)}`;
    byId("worst-frame").addEventListener("click", () =>
      actions.showRange(video.range(video.worst)),
    );
    byId("whole-run").addEventListener("click", () => actions.showRange(null));
    byId("chart-in").addEventListener("click", () => this.#zoomIn());
    byId("chart-out").addEventListener("click", () => this.#zoom(4));
    this.#followPointer();

    const stride = () => Math.ceil((this.#view[1] - this.#view[0]) / 10);
    const here = () => video.range(this.#cursor);
    onKeys(this.#box, {
      ArrowLeft: (event) => this.#moveTo(here()[0] - 1, event),
      ArrowRight: (event) => this.#moveTo(here()[1], event),
      PageDown: (event) => this.#moveTo(this.#cursor - stride(), event),
      PageUp: (event) => this.#moveTo(this.#cursor + stride(), event),
      Home: (event) => this.#moveTo(0, event),
      End: (event) => this.#moveTo(Infinity, event),
      Enter: (event) => this.#moveTo(this.#cursor, event),
      Escape: () => actions.showRange(null),
      "+": () => this.#zoomIn(),
      "-": () => this.#zoom(4),
    });
  }

  show(range, view) {
    this.#range = range;
    this.#view = view ?? [0, video.count];
    if (range && String(range) !== String(video.range(this.#anchor, this.#cursor))) {
      [this.#anchor, this.#cursor] = [range[0], range[1] - 1];
    }
    const work = Float64Array.from(video.work.slice(...(range ?? []))).sort();
    const sum = work.reduce((all, ticks) => all + ticks);
    this.mean ??= video.work.reduce((all, ticks) => all + ticks) / video.count;
    byId("video-figures").replaceChildren(
      ...pairs([
        ["Worst", worded(work.at(-1))],
        ["99th percentile", worded(work[Math.ceil((work.length * 99) / 100) - 1])],
        ["Mean", worded(sum / work.length)],
        ["Min", worded(work[0])],
      ]),
    );
    const text = range
      ? `${capital(video.name(range))}: ${worded(sum)}`
      : "Click or drag to select.";
    byId("video-note").textContent = text;
    byId("whole-run").setAttribute("aria-disabled", !range);
    byId("chart-out").setAttribute("aria-disabled", !view);
    this.#box.setAttribute("aria-valuenow", video.first + this.#cursor);
    this.#box.setAttribute("aria-valuetext", text);
    this.draw();
  }

  draw() {
    const { work, lengths, first, worst } = video;
    const [from, to] = this.#view;
    const { clientWidth: width, clientHeight: height } = this.#box;
    const context = blankCanvas(this.#canvas, width, height);
    const perBar = Math.ceil((to - from) / Math.max(width, 1));
    this.#bars = worstOfEach(work.slice(from, to), perBar).map((at) => from + at);
    const floor = height - AXIS_HEIGHT;
    const heights = Float64Array.from(this.#bars, (at) => lengths[at]).sort();
    const usual = heights[(heights.length - 1) >> 1] || heights.at(-1);
    const tallest = Math.min(heights.at(-1), usual * TALLEST_BAR) || 1;
    const cut = heights.at(-1) > tallest;
    const scale = (floor - (cut ? 10 : 0)) / tallest;
    const pitch = width / this.#bars.length;
    const leftOf = (frame) => Math.round(Math.floor((frame - from) / perBar) * pitch);

    const range = this.#dragging ? video.range(this.#anchor, this.#cursor) : this.#range;
    const [idle, usualColour, focus, accent, text] = [
      "muted",
      "work",
      "focus",
      "accent",
      "text",
    ].map(themed);
    if (range) {
      context.fillStyle = themed("chosen");
      context.fillRect(leftOf(range[0]), 0, leftOf(range[1] - 1) + pitch - leftOf(range[0]), floor);
    }
    context.textAlign = "center";
    for (const at of this.#bars) {
      const left = leftOf(at);
      const chosen = range && leftOf(range[0]) <= left && left <= leftOf(range[1] - 1);
      const thickness = leftOf(at + perBar) - left - (pitch > 4 ? 1 : 0);
      const colour = chosen ? focus : at === worst ? accent : usualColour;
      for (const [ticks, style] of [
        [lengths[at], idle],
        [work[at], colour],
      ]) {
        context.fillStyle = style;
        context.fillRect(left, floor, thickness, -Math.min(ticks, tallest) * scale);
      }
      context.fillStyle = text;
      if (lengths[at] > tallest) context.fillText("▴", left + thickness / 2, 5);
    }

    context.fillStyle = themed("faint");
    const meanFits = this.mean <= tallest;
    for (let x = 0; meanFits && x < width; x += 8)
      context.fillRect(x, Math.round(floor - this.mean * scale), 4, 1);
    const legend = [
      perBar > 1 ? `each bar: worst of ${count(perBar)}` : this.#hasIdle && "grey: idle",
      meanFits && "dashes: the run's mean",
    ];
    if (cut) legend.push("▴ cut off");
    const ends = [from, to - 1].map((at) => count(first + at));
    const room = width - 2 * context.measureText(ends[1]).width - 16;
    const labels = {
      left: ends[0],
      center: legend.filter(Boolean).join(", "),
      right: ends[1],
    };
    Object.entries(labels).forEach(([side, label], place) => {
      context.textAlign = side;
      context.fillText(label, (place * width) / 2, floor + AXIS_HEIGHT / 2 + 2, room);
    });
  }

  #followPointer() {
    const canvas = this.#canvas;
    const frameAt = ({ offsetX }) => {
      const bar = Math.floor((offsetX / this.#box.clientWidth) * this.#bars.length);
      return this.#bars[clamp(bar, 0, this.#bars.length - 1)];
    };
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.#cursor = frameAt(event);
      if (!event.shiftKey) this.#anchor = this.#cursor;
      this.#dragging = true;
    });
    canvas.addEventListener("pointermove", (event) => {
      const at = frameAt(event);
      const figures = `${worded(video.work[at])}, ${share(video.work[at], video.lengths[at])} busy`;
      showTooltip(event, `Frame ${count(video.first + at)}: ${figures}`);
      if (!this.#dragging) return;
      this.#cursor = at;
      this.draw();
    });
    canvas.addEventListener("pointerup", () => {
      if (!this.#dragging) return;
      this.#dragging = false;
      this.actions.showRange(video.range(this.#anchor, this.#cursor));
    });
    canvas.addEventListener("pointercancel", () => {
      this.#dragging = false;
      this.draw();
    });
    canvas.addEventListener("pointerleave", hideTooltip);
  }

  #moveTo(frame, { shiftKey }) {
    this.#cursor = clamp(frame, 0, video.count - 1);
    if (!shiftKey) this.#anchor = this.#cursor;
    this.actions.showRange(video.range(this.#anchor, this.#cursor));
    if (this.#cursor < this.#view[0] || this.#cursor >= this.#view[1]) this.#zoom(1);
  }

  /** To the selection or, if that is one frame or fills the chart already, around its end. */
  #zoomIn() {
    const size = this.#range ? this.#range[1] - this.#range[0] : 0;
    if (size > 1 && size < this.#view[1] - this.#view[0]) this.actions.showView(this.#range);
    else this.#zoom(1 / 4);
  }

  #zoom(factor) {
    const size = Math.min(Math.ceil((this.#view[1] - this.#view[0]) * factor), video.count);
    const from = clamp(this.#cursor - (size >> 1), 0, video.count - size);
    this.actions.showView(size === video.count ? null : [from, from + size]);
  }
}

/** The index of the greatest of `values` in each run of `length`. */
function worstOfEach(values, length) {
  const worst = [];
  values.forEach((value, index) => {
    if (index % length === 0) worst.push(index);
    else if (value > values[worst.at(-1)]) worst[worst.length - 1] = index;
  });
  return worst;
}
