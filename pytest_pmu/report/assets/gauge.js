// A change drawn against its tolerance and noise. All rows share one scale, which is linear near 0 and
// logarithmic beyond, so that 0.1% and 50% can both be read.

const GAUGE_WIDTH = 220;
const GAUGE_MARGIN = 8;
const LINEAR_UP_TO = 0.003;
const gaugeReach = report.tests
  .flatMap((test) => test.figures)
  .filter((figure) => figure.allowed !== undefined && !figure.quiet)
  .reduce((reach, figure) => Math.min(100, Math.max(reach, Math.abs(figure.change[0] ?? 0))), 0.2);

function gaugeX(fraction) {
  const within = Math.max(-gaugeReach, Math.min(gaugeReach, fraction));
  const half = GAUGE_WIDTH / 2;
  return half + ((half - GAUGE_MARGIN) * Math.asinh(within / LINEAR_UP_TO)) / Math.asinh(gaugeReach / LINEAR_UP_TO);
}

function gaugeAxis() {
  const ticks = (gaugeReach > 1 ? [-1, 0, 1] : [-0.1, -0.01, 0, 0.01, 0.1]).map((tick) =>
    svg("text", { x: gaugeX(tick), y: 11 }, tick ? (tick > 0 ? "+" : "−") + percent(Math.abs(tick)) : "0"),
  );
  const label = "Change against tolerance and noise";
  return svg("svg", { class: "gauge", width: GAUGE_WIDTH, height: 14, role: "img", "aria-label": label }, ticks);
}

function gauge(figure) {
  const change = figure.change[0];
  if (change === null) return null;
  const band = (kind, share, y, height) => {
    const x = gaugeX(-Math.abs(share));
    return share ? svg("rect", { class: kind, x, y, width: GAUGE_WIDTH - 2 * x, height, rx: 2 }) : null;
  };
  const terms = [
    `change ${figure.change[1]}`,
    figure.allowed !== undefined && `tolerance ${percent(Math.abs(figure.allowed))}`,
    figure.noise !== undefined && `noise ${percent(figure.noise)}`,
  ];
  return svg(
    "svg",
    { class: `gauge ${toneOf(figure)}`, width: GAUGE_WIDTH, height: 20, role: "img" },
    svg("title", {}, terms.filter(Boolean).join(", ")),
    svg("line", { class: "rail", x1: GAUGE_MARGIN, x2: GAUGE_WIDTH - GAUGE_MARGIN, y1: 10, y2: 10 }),
    band("tolerance", figure.allowed, 2, 16),
    band("noise", figure.noise, 6, 8),
    svg("line", { class: "stem", x1: gaugeX(0), x2: gaugeX(change), y1: 10, y2: 10 }),
    svg("circle", { class: "dot", cx: gaugeX(change), cy: 10, r: 4 }),
  );
}

const gaugeLegend = () =>
  html("span", { class: "legend" }, html("i", { class: "tolerance" }), "tolerance", html("i", { class: "noise" }), "noise");
