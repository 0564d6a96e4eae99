// What opens under a row.

function culpritTable(culprits, flame) {
  const largest = (event) =>
    Math.max(...culprits.filter((each) => each.event === event).map(({ delta }) => Math.abs(delta[0])));
  const find = (name, event) => {
    if (!flame) return;
    flame.search.value = flame.search.value === name ? "" : name;
    flame.showEvent(event);
  };
  const lines = culprits.map(({ function: name, place, delta: [amount, text], event, basis }) =>
    html(
      "li",
      { class: amount > 0 ? "bad" : "good" },
      html("span", { class: "delta" }, text),
      html("span", { class: "bar" }, html("i", { style: { width: `${(100 * Math.abs(amount)) / largest(event)}%` } })),
      html(
        "span",
        {},
        html("button", { class: "function", title: "Find it in the flame graph", onclick: () => find(name, event) }, name),
        html("span", { class: "place" }, basis ? `${place} (${basis})` : place),
      ),
    ),
  );
  const title = culprits[0].delta[0] > 0 ? "Functions that grew" : "Functions that shrank";
  return html("section", {}, html("h3", {}, title), html("ol", { class: "culprits" }, lines));
}

function detailOf(row) {
  const flame = row.flames !== undefined && new Flame(report.flames[row.flames]);
  if (flame && row.culprits) flame.showEvent(row.culprits[0].event);
  const hasHistory = row.trend && (report.mode === "history" || report.sessions.length > 1);
  const notes = (row.notes ?? []).map((number) => html("li", {}, report.notes[number][0]));
  const parts = [
    row.story?.map((text) => html("p", { class: "story wide" }, text)),
    notes.length && html("ul", { class: "notes wide" }, notes),
    row.culprits && culpritTable(row.culprits, flame),
    hasHistory && html("section", {}, html("h3", {}, "History"), historyChart(row)),
    flame?.element,
  ].filter(Boolean);
  return html("div", { class: "detail" }, parts.length ? parts : "Nothing more was recorded.");
}
