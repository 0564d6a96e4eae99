// A figure over the stored sessions.

// The height always spans this share of the value, or noise would look like news.
const SMALLEST_SPAN = 0.01;

function scalesFor(values, [left, right], [bottom, top]) {
  const counted = values.filter((value) => value !== null);
  const [least, most] = [Math.min(...counted), Math.max(...counted)];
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

function sparkline(row) {
  const line = trendLine(row.trend, scalesFor(row.trend.values, [3, 187], [19, 3]));
  return svg("svg", { class: `spark ${toneOf(row.status)}`, width: 190, height: 22, "aria-hidden": true }, line);
}

function shiftMark(shift, { x, y }, values) {
  const tone = shift.kind === "break" ? "plain" : shift.worse ? "bad" : "good";
  const [from, to] = [x(shift.from), x(shift.to)];
  const shape = {
    drift: () => svg("rect", { x: from, width: to - from, y: 18, height: 82 }),
    step: () => svg("line", { x1: from, x2: to, y1: y(values[shift.from]), y2: y(values[shift.to]) }),
    break: () => svg("line", { x1: (from + to) / 2, x2: (from + to) / 2, y1: 18, y2: 100 }),
  }[shift.kind]();
  const caption = shift.kind === "break" ? "≠" : `${shift.kind} ${shift.change}`;
  const label = svg("text", { x: (from + to) / 2, y: 12 }, svg("title", {}, shift.text), caption);
  return svg("g", { class: `shift ${shift.kind} ${tone}` }, shape, label);
}

function historyChart({ trend, name }) {
  const scales = scalesFor(trend.values, [96, 510], [92, 28]);
  const { x, y, least, most } = scales;
  const figure = (value) => `${grouped(value)} ${trend.unit}`.trim();
  const caption = (at) => [figure(trend.values[at]), ...report.sessions[at].slice(0, report.mode === "history" ? 3 : 2)].filter(Boolean).join(" · ");
  const positions = [...trend.values.keys()].filter((at) => trend.values[at] !== null);
  const points = positions.map((at, index) =>
    svg("circle", { class: "point", cx: x(at), cy: y(trend.values[at]), r: 3, onpointerenter: () => point(index) }),
  );
  const readout = html("p", { class: "readout", "aria-live": "polite" });
  let current = 0;
  function point(index) {
    points[current].classList.remove("current");
    current = Math.max(0, Math.min(points.length - 1, index));
    points[current].classList.add("current");
    readout.textContent = caption(positions[current]);
  }
  point(points.length - 1);

  const levels = Math.abs(y(least) - y(most)) < 12 ? [most] : [least, most];
  const sessionName = (at) => report.sessions[at][1].split(" ")[0] || report.sessions[at][0];
  const chart = svg(
    "svg",
    {
      class: "chart",
      viewBox: "0 0 550 120",
      role: "img",
      tabindex: 0,
      "aria-label": `${name} over ${positions.length} sessions. The left and right arrows step through them.`,
      onkeydown: ({ key }) => point(current + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0)),
    },
    levels.map((level) => [
      svg("line", { class: "rail", x1: 90, x2: 516, y1: y(level), y2: y(level) }),
      svg("text", { class: "level", x: 84, y: y(level) + 4 }, figure(level)),
    ]),
    [0, trend.values.length - 1].map((at) => svg("text", { x: x(at), y: 115 }, sessionName(at))),
    trendLine(trend, scales),
    trend.shifts.map((shift) => shiftMark(shift, scales, trend.values)),
    points,
  );
  const shifts = trend.shifts.map((shift) => html("li", {}, shift.text));
  return [chart, readout, report.mode === "history" && html("ul", { class: "shifts" }, shifts)];
}
