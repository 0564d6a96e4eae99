// A change drawn in multiples of its own tolerance, so that what fails lies outside the band on every row.
// The scale is linear within the tolerance and logarithmic beyond.

const GAUGE_WIDTH = 220;
const GAUGE_MARGIN = 8;
const GAUGE_REACH = 100;

function gaugeX(multiple) {
  const within = Math.max(-GAUGE_REACH, Math.min(GAUGE_REACH, multiple));
  const half = GAUGE_WIDTH / 2;
  return half + ((half - GAUGE_MARGIN) * Math.asinh(within)) / Math.asinh(GAUGE_REACH);
}

function gaugeAxis() {
  const ticks = [
    [-20, "−20×"],
    [0, "tolerance"],
    [20, "+20×"],
  ].map(([multiple, text]) => svg("text", { x: gaugeX(multiple), y: 11 }, text));
  const label = "The change in multiples of the tolerance";
  return svg("svg", { class: "gauge", width: GAUGE_WIDTH, height: 14, role: "img", "aria-label": label }, ticks);
}

function gauge(figure) {
  if (!figure.gauge) return null;
  const [change, tolerance, noise, toleranceText, noiseText] = figure.gauge;
  const text = `change ${figure.change[1]}, tolerance ${toleranceText}${noise ? `, noise ${noiseText}` : ""}`;
  const band = (kind, size, y, height) => {
    const x = gaugeX(-size);
    return size ? svg("rect", { class: kind, x, y, width: GAUGE_WIDTH - 2 * x, height, rx: 2 }) : null;
  };
  return svg(
    "svg",
    { class: `gauge ${toneOf(figure)}`, width: GAUGE_WIDTH, height: 20, role: "img" },
    svg("title", {}, text),
    svg("line", { class: "rail", x1: GAUGE_MARGIN, x2: GAUGE_WIDTH - GAUGE_MARGIN, y1: 10, y2: 10 }),
    band("tolerance", tolerance, 2, 16),
    band("noise", noise, 6, 8),
    svg("line", { class: "stem", x1: gaugeX(0), x2: gaugeX(change), y1: 10, y2: 10 }),
    svg("circle", { class: "dot", cx: gaugeX(change), cy: 10, r: 4 }),
  );
}

const gaugeLegend = () =>
  html("span", { class: "legend" }, html("i", { class: "tolerance" }), "tolerance", html("i", { class: "noise" }), "noise");
