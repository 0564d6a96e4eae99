// The page: the verdict, where the sessions came from, the notes, and the table.

const OUTCOMES = { passed: ["good", "✓"], failed: ["bad", "✕"], "nothing compared": ["unsure", "!"] };

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
}

function heading() {
  const [tone, sign] = OUTCOMES[report.outcome] ?? ["plain"];
  const sources = report.sources.map(([role, origin, machine], index) => [
    html("dt", {}, role),
    html("dd", {}, origin, machine !== report.sources[index + 1]?.[2] && html("small", {}, machine)),
  ]);
  return html(
    "header",
    { class: tone },
    sign && html("span", { class: "emblem", "aria-hidden": true }, sign),
    html("div", {}, html("p", { class: "product" }, "pytest-pmu"), html("h1", {}, report.title), report.subtitle),
    html("dl", {}, sources),
    html("button", { id: "theme", "aria-label": "Switch between light and dark", onclick: switchTheme }, "◐"),
  );
}

function folded(title, items, isOpen, suffix = "") {
  if (!items.length) return null;
  const summary = html("summary", {}, `${grouped(items.length)} ${title}${items.length > 1 ? "s" : ""}${suffix}`);
  return html("details", { class: "remarks", open: isOpen ? "" : undefined }, summary, html("ul", {}, items));
}

const table = new Table(report.rows, columnsFor(report.mode));
const uncompared = (report.uncompared ?? []).map(([test, cause, fails]) =>
  html("li", {}, html(fails ? "strong" : "span", {}, test), `: ${cause}`),
);
const objections = (report.objections ?? []).map((text) => html("li", {}, text));
const notes = report.notes.map(([text, where]) => html("li", {}, text, where && html("small", {}, ` in ${where}`)));

document.title = `${report.title} · pytest-pmu`;
document.getElementById("fallback").remove();
filled(document.querySelector("main"), {}, [
  heading(),
  folded("test", uncompared, true, " not compared"),
  folded("objection", objections, objections.length <= 10),
  folded("note", notes, notes.length <= 3),
  table.element,
]);
if (table.rows.length && toneOf(table.rows[0].status) === "bad") table.toggle(table.rows[0]);

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  table.filter.focus();
});
