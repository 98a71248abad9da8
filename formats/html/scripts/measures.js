// What the page shows beside time: the picker of views, stack peaks, spans and single calls.

/** Each view has its own figures, so the page starts afresh with another. */
function setUpViews() {
  const picker = byId("view");
  picker.hidden = !whole.views?.length || location.protocol === "about:";
  picker.add(new Option("Time", ""));
  for (const [key, title, packed] of whole.views ?? []) {
    picker.add(new Option(packed ? title : `${title} (too large; use guestprof convert)`, key));
    picker.lastChild.disabled = !packed;
  }
  picker.value = VIEW;
  picker.addEventListener("change", () =>
    address.go({ view: picker.value, frames: "", chart: "" }),
  );
}

function showPeaksAndSpans() {
  const fill = (id, entries) => {
    byId(id).hidden = !entries.length;
    byId(id)
      .querySelector("dl")
      .append(...pairs(entries));
  };
  const peak = ([thread, bytes, frames, path]) => {
    const sizes = [
      bytes !== null && counted(bytes, "byte"),
      frames !== null && counted(frames, "frame"),
    ];
    return [`${thread}: ${path}`, sizes.filter(Boolean).join(", ") || "not known"];
  };
  const span = ([name, times, least, mean, most]) => [
    `${name}, ${counted(times, "time")}`,
    times ? `${amount(least)} to ${worded(most)}, mean ${amount(mean)}` : "never ended",
  ];
  fill("stacks", (profile.stacks ?? []).map(peak));
  fill("spans", (profile.spans ?? []).map(span));
}

/** The histogram of a routine's calls, or nothing if they are not known. */
function singleCalls(routine, actions) {
  const found = profile.singleCalls?.[routine];
  if (!found) return [];
  const { least, most, p99, bins, frame } = found;
  const bars = bins.map((calls) => {
    const bar = element("i", { title: counted(calls, "call") });
    bar.style.height = calls ? `max(2px, ${(100 * calls) / Math.max(...bins)}%)` : "0";
    return bar;
  });
  const text = `${amount(least)} to ${worded(most)}; 99% took at most ${amount(p99)}`;
  const slowest =
    video?.parts &&
    frame !== null &&
    element("button", { id: "slowest" }, `Show the slowest, in video frame ${count(frame)}`);
  if (slowest) {
    slowest.addEventListener("click", () =>
      actions.showSlowest(routine, video.range(frame - video.first)),
    );
  }
  return [
    element("h3", {}, "One call, in the whole run"),
    least < most && element("div", { id: "histogram", role: "img", "aria-label": text }, ...bars),
    element(
      "p",
      { id: "one-call", class: "note" },
      least < most ? text : `Each took ${worded(most)}`,
    ),
    slowest,
  ].filter(Boolean);
}
