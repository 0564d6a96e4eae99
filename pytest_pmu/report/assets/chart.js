// A figure over the stored sessions.

// The height always spans this share of the value, or noise would look like news.
const SMALLEST_SPAN = 0.01;
// The share of the chart's width that a character takes on a phone.
const CHARACTER_WIDTH = 0.028;
const [CHART_TOP, CHART_BOTTOM] = [20, 102];

function scalesFor(values, [left, right], [bottom, top]) {
  const known = values.filter((value) => value !== null);
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const span = Math.max(most - least, Math.abs(least) * SMALLEST_SPAN) || 1;
  const middle = (least + most) / 2;
  return {
    least,
    most,
    x: (position) => left + ((right - left) * position) / Math.max(1, values.length - 1),
    y: (value) => bottom + (top - bottom) * (0.5 + (value - middle) / span),
  };
}

// No line joins figures that are not comparable.
function trendLine({ values, shifts }, { x, y }) {
  const breaks = new Set(shifts.filter((shift) => shift.kind === "break").map((shift) => shift.to));
  const first = values.findIndex((value) => value !== null);
  const steps = values.map((value, at) =>
    value === null ? "" : `${at === first || breaks.has(at) ? "M" : "L"}${x(at)} ${y(value)}h0`,
  );
  return svg("path", { class: "line", d: steps.join("") });
}

function sparkline(figure) {
  const line = trendLine(figure.trend, scalesFor(figure.trend.values, [3, 187], [19, 3]));
  return svg("svg", { class: `spark ${toneOf(figure)}`, width: 190, height: 22, "aria-hidden": true }, line);
}

// In a report of one session, what came after it is drawn faintly and is not captioned.
const isLater = (position) => report.current !== null && position > report.current;

const roleOf = (position) => (position === report.current ? "this run" : position === report.baseline && "baseline");

// Those that have room, the ones that matter most first. `place` is a share of the chart's width.
function captions(candidates, y) {
  const kept = [];
  for (const { place, text, kind } of candidates) {
    const width = (text.length + 1) * CHARACTER_WIDTH;
    const anchor = place < width / 2 ? "start" : place > 1 - width / 2 ? "end" : "middle";
    const left = place - width * { start: 0, middle: 0.5, end: 1 }[anchor];
    if (kept.some((other) => left < other.right && other.left < left + width)) continue;
    kept.push({ left, right: left + width, element: svg("text", { class: `${kind} ${anchor}`, x: `${100 * place}%`, y }, text) });
  }
  return kept.map((each) => each.element);
}

const shiftTone = (shift) => (shift.kind === "break" ? "plain" : shift.worse ? "bad" : "good");

function shiftMark(shift, { x, y }, values) {
  const [from, to] = [x(shift.from), x(shift.to)];
  const shape = {
    drift: () => svg("rect", { x: from, width: to - from, y: CHART_TOP, height: CHART_BOTTOM - CHART_TOP }),
    step: () => svg("line", { x1: from, x2: to, y1: y(values[shift.from]), y2: y(values[shift.to]) }),
    break: () => svg("line", { x1: (from + to) / 2, x2: (from + to) / 2, y1: CHART_TOP, y2: CHART_BOTTOM }),
  }[shift.kind]();
  return svg("g", { class: `shift ${shift.kind} ${shiftTone(shift)} ${isLater(shift.to) ? "later" : ""}` }, shape);
}

function shiftCaptions({ shifts, values }, { x }) {
  const size = (shift) => Math.abs(values[shift.to] - values[shift.from]);
  const isCurrent = (shift) => shift.to === report.current;
  const candidates = shifts
    .filter((shift) => !isLater(shift.to))
    .sort((a, b) => isCurrent(b) - isCurrent(a) || b.lasts - a.lasts || size(b) - size(a))
    .map((shift) => ({
      place: (x(shift.from) + x(shift.to)) / 2,
      text: shift.kind === "break" ? "not comparable" : `${shift.kind} ${shift.change}`,
      kind: `caption ${shiftTone(shift)}`,
    }));
  return captions(candidates, 12);
}

function sessionCaptions({ shifts }, { x }) {
  const nameAt = (at) => roleOf(at) || report.sessions[at].name.replace(/^(.{15}).{2,}/u, "$1…");
  const shifted = shifts.map((shift) => shift.to);
  const positions = [report.current, report.baseline, report.sessions.length - 1, 0, ...shifted].filter((at) => at !== null);
  const kindAt = (at) => (at === report.current ? "session own" : "session");
  return captions(positions.map((at) => ({ place: x(at), text: nameAt(at), kind: kindAt(at) })), 118);
}

// Only the lines stretch with the page. Text and points keep their size at any width.
function historyChart({ trend, name }) {
  const scales = scalesFor(trend.values, [0, 1], [CHART_BOTTOM - 8, CHART_TOP + 8]);
  const { x, y, least, most } = scales;
  const positions = [...trend.values.keys()].filter((at) => trend.values[at] !== null);
  const points = positions.map((at, index) =>
    svg("circle", {
      class: isLater(at) ? "point later" : "point",
      cx: `${100 * x(at)}%`,
      cy: y(trend.values[at]),
      r: 3,
      onpointerenter: () => point(index),
    }),
  );
  const readout = html("p", { class: "readout", "aria-live": "polite" });
  let current = 0;
  function point(index) {
    points[current].classList.remove("current");
    current = Math.max(0, Math.min(points.length - 1, index));
    points[current].classList.add("current");
    const at = positions[current];
    const { file, commit, date } = report.sessions[at];
    readout.textContent = [amount(trend.values[at], trend.unit), roleOf(at), file, commit, date].filter(Boolean).join(" · ");
  }
  point(positions.findLastIndex((at) => !isLater(at)));

  const levels = Math.abs(y(least) - y(most)) < 12 ? [most] : [least, most];
  const labels = levels.map((level) => amount(level, trend.unit));
  const chart = svg(
    "svg",
    {
      class: "chart",
      style: { "--label": `${Math.max(...labels.map((label) => label.length))}ch` },
      role: "img",
      tabindex: 0,
      "aria-label": `${name} over ${positions.length} sessions. The left and right arrows step through them.`,
      onkeydown: ({ key }) => point(current + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0)),
    },
    levels.map((level, index) => [
      svg("line", { class: "rail", x1: 0, x2: "100%", y1: y(level), y2: y(level) }),
      svg("text", { class: "end", x: -10, y: y(level) + 4 }, labels[index]),
    ]),
    svg(
      "svg",
      { class: "stretched", viewBox: "0 0 1 124", preserveAspectRatio: "none" },
      report.current !== null &&
        svg("line", { class: "now", x1: x(report.current), x2: x(report.current), y1: CHART_TOP, y2: CHART_BOTTOM + 4 }),
      trendLine(trend, scales),
      trend.shifts.map((shift) => shiftMark(shift, scales, trend.values)),
    ),
    shiftCaptions(trend, scales),
    sessionCaptions(trend, scales),
    points,
  );
  const shifts = trend.shifts.map((shift) => html("li", {}, shift.text));
  return [chart, readout, report.mode === "history" && html("ul", { class: "shifts" }, shifts)];
}
