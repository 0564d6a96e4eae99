// What opens under a test: its figures, and for the chosen one its functions, history and flame graph.

const MEANINGS = new Map(report.words.figures);

const isNotGated = (figure) => figure.status === "not gated";

const isDetects = (kind, figure) => kind.includes("detects") && figure.detects[0] !== null;

class Detail {
  constructor(test, columns) {
    this.test = test;
    this.panel = html("div", { class: "panel" });
    this.choices = [];
    const notes = (test.notes ?? []).map((number) => html("li", {}, report.notes[number].text));
    this.element = html(
      "div",
      { class: "detail" },
      test.cause && html("p", { class: "story cause" }, `Not compared: ${test.cause}`),
      test.unmarked && html("p", { class: "caveat unmarked" }, report.words.unmarked),
      notes.length && html("ul", { class: "notes" }, notes),
      test.figures.length > 1 && this.figureTable(columns),
      test.figures.length && this.panel,
      html("div", { class: "id" }, html("h3", {}, "Its id for pytest"), copyable(test.id ?? test.label)),
    );
    if (test.figures.length) this.choose(0);
  }

  // The figures that nobody named and that did not move wait behind a button.
  figureTable(columns) {
    const { figures } = this.test;
    this.choices = figures.map((figure) => html("button", {}, figure.name));
    const lines = figures.map((figure, index) => {
      const cells = columns.map(({ kind, title, cell }) =>
        kind === "name"
          ? html("td", { class: kind }, this.choices[index])
          : html("td", { class: kind, "data-title": isDetects(kind, figure) ? title : undefined }, cell(figure, figure)),
      );
      return html("tr", { class: toneOf(figure), hidden: figure.quiet && index ? "" : undefined, onclick: () => this.choose(index) }, cells);
    });
    const heads = columns.map(({ kind, title }) => html("th", { class: kind, scope: "col" }, title.cloneNode?.(true) ?? title));
    const table = html("table", { class: "figures" }, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, lines));
    const key = html("p", { class: "caveat" });
    function update() {
      const shown = figures.filter((_, index) => !lines[index].hidden);
      table.hidden = key.hidden = shown.length === 1; // it would repeat the test's own row
      const words = [report.mode === "comparison" && report.words.detects, shown.some(isNotGated) && report.words.notGated];
      key.textContent = ["Choose a figure to see more of it.", ...words].filter(Boolean).join(" ");
    }
    function showAll({ currentTarget }) {
      for (const line of lines) line.hidden = false;
      currentTarget.remove();
      update();
    }
    update();
    const quiet = lines.filter((line) => line.hidden).length;
    const more = quiet && html("button", { class: "pill all-figures", onclick: showAll }, `Show ${counted(quiet, "more figure")}`);
    return html("section", {}, table, key, more);
  }

  choose(index) {
    const figure = this.test.figures[index];
    this.choices.forEach((button, at) => button.setAttribute("aria-pressed", at === index));
    this.flame = figure.graphs && new Flame(figure.graphs.map((number) => report.graphs[number]), figure.event);
    const hasHistory = figure.trend?.values.filter((value) => value !== null).length > 1;
    const meanings = [
      MEANINGS.get(figure.event) && `${figure.event}: ${MEANINGS.get(figure.event)}.`,
      report.mode !== "comparison" && `Counted by the ${figure.backend} back end.`,
      report.mode === "history" && !isNotGated(figure) && `It ${report.words.statuses[figure.status]}.`,
      isNotGated(figure) && report.words.notGated,
      index > 0 && figure.when && `(${figure.when.join("; ")})`,
    ];
    this.panel.replaceChildren();
    filled(this.panel, {}, [
      html(
        "div",
        { class: "wide" },
        figure.story && html("p", { class: "story" }, figure.story),
        html("p", { class: "caveat meaning" }, meanings.filter(Boolean).join(" ")),
      ),
      figure.functions && functionList(figure.functions, this.flame),
      hasHistory && html("section", { class: "history" }, html("h3", {}, `History of ${figure.name}`), historyChart(figure)),
      this.flame?.element,
    ]);
  }
}
