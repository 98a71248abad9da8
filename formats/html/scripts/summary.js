// What the report says of the run, or of a range of it: its totals, its threads and its notices.

function sumOver(threads, numbers, measure) {
  return numbers.reduce((sum, number) => sum + measured(threads[number], measure).time, 0);
}

function showSummary(threads, range, picked) {
  const figures = COMPARING ? comparedTotals(threads) : totals(threads, range);
  const isPart = picked !== "all" && String(workingThreads()) !== picked;
  if (isPart && !(range && video.whyNot(range))) {
    figures.push((COMPARING ? threadChange : threadTotal)(threads, Number(picked)));
  }
  if (video) showVideoScope();
  byId("totals").replaceChildren(...figures.filter(Boolean));
  document.title = `${byId("totals").querySelector("b").textContent} · guestprof`;
  if (profile.startedMs) {
    byId("started").textContent = `Started ${new Date(profile.startedMs).toLocaleString()}`;
  }
  for (const badge of document.querySelectorAll(".badge")) {
    badge.hidden = !range;
    badge.textContent = range ? `${video.name(range)} only` : "";
  }
}

/** A video frame's work is the whole guest's, which a view of a part must point out. */
function showVideoScope() {
  const wholes = [
    profile.threadsLeftOut && "threads",
    profile.elsewhere !== null && "routines",
  ].filter(Boolean);
  const scope = wholes.length ? `, counting all ${wholes.join(" and ")}` : "";
  byId("video-title").textContent = `Work per video frame${scope}`;
}

function totals(threads, range) {
  const { ticksPerSecond: rate, recorded } = profile;
  const frames =
    video && headline("Video frames", count(range ? range[1] - range[0] : video.count));
  if (range && video.whyNot(range)) return [frames];
  const working = workingThreads();
  const work = sumOver(threads, working, "time");
  const cpu = sumOver(threads, working, "cpu");
  const all = sumOver(threads, [...threads.keys()], "time");
  const onClock = !profile.nanosecondsPerTick && rate && work > 0;
  const atRate =
    onClock &&
    `${duration((work * 1e9) / rate)} at ${rate.toLocaleString("en", { maximumSignificantDigits: 10 })} Hz`;
  return [
    headline(profile.sampled ? "Work, sampled" : "Work", worded(work), atRate),
    cpu !== work && headline("CPU", worded(cpu), `${share(cpu, work)} of the work`),
    working.length < threads.length &&
      headline("Load", share(work, all), `idle ${worded(all - work)}`),
    !range &&
      recorded !== null &&
      headline(profile.threadsLeftOut ? "Ran for" : "Recorded", share(recorded, 1), "of the run"),
    headline("Threads", count(working.length)),
    frames,
  ];
}

/** The other headlines are of all threads. */
function threadTotal(threads, number) {
  const name = `In ${clipped(profile.threadNames[number])}`;
  const { time } = measured(threads[number], "time");
  const work = sumOver(threads, workingThreads(), "time");
  const remark = threads[number].idle ? "not work" : `${share(time, work)} of the work`;
  return headline(name, worded(time), remark);
}

function threadChange(threads, number) {
  const [before, after] = ["before", "after"].map((run) => sumOver(threads, [number], run));
  const name = `In ${clipped(profile.threadNames[number])}`;
  return headline(name, growth(before, after), `${amount(before)} → ${worded(after)}`);
}

function comparedTotals(threads) {
  const [before, after] = ["before", "after"].map((run) => sumOver(threads, workingThreads(), run));
  return [
    headline("Change", growth(before, after), change(after - before)),
    headline("Before", worded(before), profile.compared[0]),
    headline("After", worded(after), profile.compared[1]),
  ];
}

/** What the page says in the place of a tree that has no frames. */
function whyEmpty(threads, range, picked) {
  const whyNot = range && video.whyNot(range);
  if (whyNot) return `There is no call tree of ${video.name(range)}: ${whyNot}.`;
  const when = range ? ` in ${video.name(range)}` : "";
  const ran = [...threads.keys()].filter((number) => threads[number].depths.length);
  if (!ran.length && profile.threadsLeftOut) {
    return `${clipped(profile.threadNames[0])} did not run${when}.`;
  }
  if (!ran.length) return `No calls were recorded${when}.`;
  return picked !== "all" && !ran.every((number) => threads[number].idle)
    ? `${clipped(profile.threadNames[picked])} did not run${when}. Pick another thread.`
    : `The guest was idle${when}.`;
}

function showNotices() {
  const box = byId("notices");
  box.hidden = !profile.notices.length;
  box.querySelector("summary").textContent = counted(profile.notices.length, "notice");
  for (const text of profile.notices) box.querySelector("ul").append(element("li", {}, text));
}

/** Shows `wanted` in a picker if it is among its options, and gives the value that it shows. */
function pick(picker, wanted) {
  picker.selectedIndex = Math.max(
    [...picker.options].findIndex(({ value }) => value === wanted),
    0,
  );
  return picker.value;
}

/** CPU time comes first where it differs, since a thread that sleeps is no hot spot. */
function listMeasures(wanted) {
  const { threads } = profile;
  const slept = threads.some(({ by }) => by.cpu) && sumOver(threads, workingThreads(), "cpu") > 0;
  const measures = COMPARING
    ? { after: "Graph of the run after", before: "Graph of the run before" }
    : { ...(slept && { cpu: "CPU time" }), time: "All time" };
  const picker = byId("measure");
  picker.replaceChildren(...Object.entries(measures).map(([key, title]) => new Option(title, key)));
  picker.hidden = picker.length === 1;
  return pick(picker, wanted);
}

/** Fills the picker, the busiest thread first. An option's value is a thread's number, or "all". */
function listThreads(threads, measure, wanted) {
  const picker = byId("thread");
  const timeOf = (number) => measured(threads[number], measure).time;
  const working = workingThreads().sort((a, b) => timeOf(b) - timeOf(a));
  const work = sumOver(threads, working, measure);
  const add = (number, remark) =>
    picker.add(new Option(`${profile.threadNames[number]} (${remark})`, number));
  picker.replaceChildren();
  if (working.length !== 1) picker.add(new Option("All threads", "all"));
  for (const number of working) add(number, share(timeOf(number), work));
  threads.forEach(
    ({ idle }, number) => idle && !working.includes(number) && add(number, "not work"),
  );
  return pick(picker, wanted);
}
