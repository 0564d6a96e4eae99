// The functions behind a figure, each with its source and a figure beside the lines that matter.

const CONTEXT_LINES = 3;
const SHORT_FUNCTION = 16;
const LINES_ALWAYS_SHOWN = 5;

function sourceLine(number, text, share, caption) {
  const code = text.trimStart();
  return html(
    "div",
    { class: caption ? "changed" : undefined, style: { "--strength": `${Math.round(4 + 16 * share)}%` } },
    html("span", { class: "delta" }, caption),
    html("span", { class: "number" }, String(number)),
    html("code", { style: { "--indent": text.length - code.length } }, code),
  );
}

// Of a long function, the lines that are far from any change are folded.
function sourceOf({ source, lines }) {
  const changes = new Map(lines.map(([number, size, caption]) => [number, [Math.abs(size / lines[0][1]), caption]]));
  const texts = new Map([...lines.map(([number]) => [number, ""]), ...report.sources[source]]);
  const numbers = [...texts.keys()].sort((a, b) => a - b);
  const worst = lines.slice(0, LINES_ALWAYS_SHOWN).map(([number]) => numbers.indexOf(number));
  const isShown = (index) =>
    index < (worst.length && numbers.length > SHORT_FUNCTION ? 1 : SHORT_FUNCTION) ||
    worst.some((at) => Math.abs(at - index) <= CONTEXT_LINES);
  const runs = [];
  numbers.forEach((number, index) => {
    if (runs.at(-1)?.isShown !== isShown(index)) runs.push({ isShown: isShown(index), lines: [] });
    runs.at(-1).lines.push(sourceLine(number, texts.get(number), ...(changes.get(number) ?? [0, ""])));
  });
  const gap = (hidden) =>
    html("button", { class: "gap", onclick: (event) => event.target.replaceWith(...hidden) }, `Show ${hidden.length} more lines`);
  const why = !report.sources[source].length
    ? "No source: the session does not hold it, and the file was not found as it was measured."
    : !lines.length && "No figure is known for single lines.";
  return html(
    "div",
    {},
    runs.length && html("div", { class: "source" }, runs.map((run) => (run.isShown || run.lines.length < 2 ? run.lines : gap(run.lines)))),
    why && html("p", { class: "caveat" }, why),
  );
}

function functionList(functions, flame) {
  const largest = (event) => Math.max(1, ...functions.filter((each) => each.event === event).map((each) => Math.abs(each.amount[0])));
  const first = functions.find((each) => each.source !== undefined);
  const isChange = report.mode === "comparison";
  const items = functions.map((each) => {
    const [size, caption] = each.amount;
    const source = each.source !== undefined && sourceOf(each);
    const toggle = source && html("button", { class: "toggle", onclick: () => show(source.hidden) });
    function show(isOpen) {
      source.hidden = !isOpen;
      toggle.textContent = isOpen ? "hide source" : "show source";
    }
    if (source) show(each === first);
    const finder = { class: "function", title: "Find it in the graph", onclick: () => flame.find(each.name, each.event) };
    const heading = html(
      "div",
      { class: "heading" },
      html("span", { class: "bar" }, html("i", { style: { width: `${(100 * Math.abs(size)) / largest(each.event)}%` } })),
      html("span", { class: "delta" }, caption),
      flame?.has(each.name) ? html("button", finder, each.name) : html("b", { class: "function" }, each.name),
      html("span", { class: "place" }, each.basis ? `${each.place} (${each.basis})` : each.place),
      toggle,
    );
    return html("li", { class: !isChange ? "plain" : size > 0 ? "bad" : "good" }, heading, source);
  });
  const title = !isChange ? "The costliest functions" : functions[0].amount[0] > 0 ? "Functions that grew" : "Functions that shrank";
  const overlaps = isChange && (functions.length > 1 || functions[0].lines.length > 1);
  return html(
    "section",
    {},
    html("h3", {}, title),
    html("ol", { class: "functions" }, items),
    overlaps && html("p", { class: "caveat overlap" }, report.words.overlap),
  );
}
