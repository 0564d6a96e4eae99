// The page: the verdict, where the sessions came from, the notes, and the table.

const OUTCOMES = { passed: ["good", "✓"], failed: ["bad", "✕"], "nothing compared": ["unsure", "!"] };
const THEME_KEY = "pytest-pmu theme";

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  ifAllowed(() => localStorage.setItem(THEME_KEY, root.dataset.theme));
}

function heading() {
  const [tone, sign] = OUTCOMES[report.outcome] ?? ["plain"];
  const origins = report.origins.map(([role, origin, machine, measured], index) => [
    html("dt", {}, role),
    html("dd", {}, origin, machine !== report.origins[index + 1]?.[2] && html("small", {}, machine, measured && `; ${measured}`)),
  ]);
  return html(
    "header",
    { class: tone },
    sign && html("span", { class: "emblem", "aria-hidden": true }, sign),
    html("div", {}, html("p", { class: "product" }, "pytest-pmu"), html("h1", {}, report.title), report.subtitle),
    html("dl", {}, origins),
    html("button", { id: "theme", "aria-label": "Switch between light and dark", onclick: switchTheme }, "◐"),
  );
}

function folded(title, items, isOpen) {
  if (!items.length) return null;
  return html("details", { class: "remarks", open: isOpen ? "" : undefined }, html("summary", {}, title), html("ul", {}, items));
}

// Those that say why a run fails, and the others.
function remarks() {
  const item = (text) => html("li", {}, text);
  const noteItem = ({ text, where }) => html("li", {}, text, where && html("small", {}, ` in ${where}`));
  const { uncompared = [], objections = [], warnings = [] } = report;
  const causes = uncompared.map(([test, cause, fails]) => html("li", {}, html(fails ? "strong" : "span", {}, test), `: ${cause}`));
  const cautions = [...report.notes.filter((note) => note.isProminent).map(noteItem), ...warnings.map(item)];
  const notes = report.notes.filter((note) => !note.isProminent);
  return [
    [
      folded(`${counted(causes.length, "test")} not compared`, causes, causes.length <= 10),
      folded(`${counted(objections.length, "other reason")} why the run fails`, objections.map(item), objections.length <= 10),
    ],
    [
      folded("Before you merge", cautions, true),
      folded(counted(notes.length, "note"), notes.map(noteItem), notes.length <= 3 && innerWidth > 860),
    ],
  ];
}

function howToAccept(ways = []) {
  const way = ([sentence, lines]) => [html("p", {}, sentence), copyable(lines.join("\n"))];
  return ways.length > 0 && html("section", { class: "remarks", id: "accept" }, ways.map(way));
}

function glossary() {
  const { statuses, noise } = report.words;
  const used = new Set([...report.tests.map((test) => test.status), ...(report.leftOut ?? [])]);
  const entries = [...used].filter((status) => statuses[status]).map((status) => [status, statuses[status]]);
  if (report.mode !== "history" && report.tests.length) entries.push(["noise", noise]);
  const entry = ([word, meaning]) => [html("dt", {}, word), html("dd", {}, meaning)];
  return html("dl", { class: "glossary caveat" }, entries.map(entry));
}

function finding({ title, fails, details, growth: [advice, ...lines] }) {
  const detail = ([label, place, source, amounts]) => [
    html("dt", {}, label),
    html("dd", {}, html("code", {}, place), source && html("code", {}, source), amounts),
  ];
  return html(
    "section",
    { class: `remarks finding ${fails ? "bad" : "unsure"}` },
    html("h2", {}, title),
    html("dl", {}, details.map(detail)),
    advice && [html("p", {}, advice), copyable(lines.join("\n"))],
  );
}

// Failing tests come before all advice. A long table would bury that, so a line above it leads there.
function arranged(table) {
  const [reasons, others] = remarks();
  const { findings = [], unmeasured } = report;
  reasons.unshift(findings.map(finding), findings.length > 0 && howToAccept(report.toAccept));
  reasons.push(unmeasured && html("p", { class: "remarks", id: "unmeasured" }, unmeasured));
  const advice = [!findings.length && howToAccept(report.toAccept), ...others].filter(Boolean);
  if (!report.tests.some((test) => test.fails)) return [reasons, advice, table];
  const links = advice.map((box) =>
    html("button", { onclick: () => box.scrollIntoView() }, box.querySelector("summary")?.textContent ?? "How to accept"),
  );
  return [reasons, links.length && html("nav", {}, "Below:", links), table, advice];
}

const theme = ifAllowed(() => localStorage.getItem(THEME_KEY));
if (theme) document.documentElement.dataset.theme = theme;
const table = new Table(report.tests, columnsFor(report.mode));
document.title = `${report.title} · pytest-pmu`;
document.getElementById("fallback").remove();
filled(document.querySelector("main"), {}, [heading(), arranged(table.element), glossary()]);

document.addEventListener("keydown", (event) => {
  // In a search field, Escape first clears the text.
  if (event.key === "Escape" && !event.target.value) table.zoomOut();
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  table.filter.focus();
});
