// The table of tests: sorted, filtered, and drawn a page at a time so that thousands stay quick.

const PAGE = 200;

// A cell is given a figure, and the test or figure whose status counts. A test may have no figure.
const figureColumn = (title, key) => ({
  title,
  kind: `figure ${key}`,
  descending: true,
  order: (test) => test.figures[0]?.[key][0] ?? null,
  cell: (figure) => figure?.[key][1],
});

const statusColumn = (title) => ({
  title,
  kind: "status",
  order: (test) => test.rank,
  cell: (figure, item) => [badge(item), marksOf(figure)],
});

const drawingColumn = (title, draw) => ({ title, kind: "drawing", cell: (figure) => figure && draw(figure) });

function testName(_figure, test) {
  const cut = test.label.includes("::") ? test.label.indexOf("::") + 2 : 0;
  const parts = [html("span", { class: "path" }, test.label.slice(0, cut)), html("wbr"), test.label.slice(cut)];
  const others = (test.also ?? []).map((index, at) => {
    const figure = test.figures[index];
    return [at ? ", " : "also ", html("span", { class: toneOf(figure) }, `${figure.name}\u00a0${figure.change[1]}`)];
  });
  return [
    html("button", { class: "opener", "aria-expanded": false }, html("span", {}, parts)),
    (test.remarks ?? []).map((remark) => html("p", { class: "also" }, remark)),
    others.length && html("p", { class: "also" }, others),
  ];
}

function columnsFor(mode) {
  const lead = [
    { title: "Test", kind: "label", order: (test) => test.label, cell: testName },
    { title: "Figure", kind: "name", order: (test) => test.figures[0]?.name ?? null, cell: (figure) => figure?.name },
  ];
  if (mode === "session") return [...lead, figureColumn("Value", "new"), figureColumn("Noise", "detects"), statusColumn("Status")];
  const [before, after] = mode === "history" ? ["First", "Latest"] : ["Baseline", "Now"];
  lead.push(figureColumn(before, "base"), figureColumn(after, "new"), figureColumn("Change", "change"));
  if (mode === "history") return [...lead, drawingColumn("Trend", sparkline), statusColumn("Status")];
  return [...lead, drawingColumn(gaugeAxis(), gauge), figureColumn("Detects", "detects"), statusColumn("Verdict")];
}

class Table {
  constructor(tests, columns) {
    this.tests = tests.map((test, rank) => ({ ...test, rank }));
    this.columns = columns;
    // The browser keeps this with the page, for Back and for a reload.
    const isRed = this.tests.length && toneOf(this.tests[0]) === "bad";
    const state = history.state ?? { filter: "", statuses: [], sorted: -1, open: isRed ? [this.tests[0].label] : [] };
    this.statuses = new Set(state.statuses.filter((status) => tests.some((test) => test.status === status)));
    this.open = new Set(state.open);
    this.heads = columns.map((column) =>
      html(
        "th",
        { class: column.kind, scope: "col" },
        column.order ? html("button", { onclick: () => this.sortBy(column) }, column.title) : column.title,
      ),
    );
    this.body = html("tbody");
    this.count = html("output", { id: "count" });
    this.more = html("button", { id: "more", class: "pill", onclick: () => this.extend() });
    const purpose = report.mode === "history" ? "Filter by test, function or commit" : "Filter by test or function";
    this.filter = html("input", {
      id: "filter",
      type: "search",
      value: state.filter,
      placeholder: purpose,
      "aria-label": purpose,
      oninput: () => this.refresh(),
    });
    const table = html("table", {}, html("thead", {}, html("tr", { class: "heads" }, this.heads)), this.body);
    this.element = html(
      "section",
      { class: report.mode === "session" ? undefined : "comparing", hidden: tests.length ? undefined : "" },
      html("div", { class: "tools" }, this.chips(), this.filter),
      report.mode === "comparison" && html("p", { class: "key" }, report.words.detects, gaugeLegend()),
      html("div", { class: "sheet" }, table),
      html("div", { class: "tools" }, this.count, this.more),
    );
    if (columns[state.sorted]?.order) this.sortBy(columns[state.sorted], state.descending);
    else this.refresh();
    while (this.shown < Math.min(state.shown ?? 0, this.matching.length)) this.extend();
  }

  chips() {
    const groups = new Map();
    for (const test of this.tests) (groups.get(test.status) ?? groups.set(test.status, []).get(test.status)).push(test);
    return [...groups].map(([status, tests]) => {
      const onclick = ({ currentTarget }) => {
        if (!this.statuses.delete(status)) this.statuses.add(status);
        currentTarget.setAttribute("aria-pressed", this.statuses.has(status));
        this.refresh();
      };
      const attributes = { class: `chip ${toneOf(tests[0])}`, "data-status": status, "aria-pressed": this.statuses.has(status), onclick };
      return html("button", attributes, signOf(status), html("b", {}, grouped(tests.length)), status);
    });
  }

  sortBy(column, descending = this.sorted === column ? !this.descending : Boolean(column.descending)) {
    Object.assign(this, { sorted: column, descending });
    this.tests.sort((one, other) => {
      const [a, b] = [column.order(one), column.order(other)];
      if (a === b) return one.rank - other.rank;
      if (a === null || b === null) return a === null ? 1 : -1; // no figure is not a small figure
      return a < b === descending ? 1 : -1;
    });
    for (const head of this.heads) head.removeAttribute("aria-sort");
    this.heads[this.columns.indexOf(column)].setAttribute("aria-sort", descending ? "descending" : "ascending");
    this.refresh();
  }

  refresh() {
    const found = testsMatching(this.filter.value, this.tests);
    this.matching = found.filter((test) => !this.statuses.size || this.statuses.has(test.status));
    this.shown = 0;
    this.body.replaceChildren();
    this.extend();
  }

  remember() {
    const state = {
      filter: this.filter.value,
      statuses: [...this.statuses],
      sorted: this.columns.indexOf(this.sorted),
      descending: this.descending,
      open: [...this.open],
      shown: this.shown,
    };
    ifAllowed(() => history.replaceState(state, ""));
  }

  extend() {
    for (const test of this.matching.slice(this.shown, this.shown + PAGE)) {
      this.body.append((test.line ??= this.lineOf(test)));
      this.showDetail(test);
      this.shown += 1;
    }
    const [found, all] = [this.matching.length, counted(this.tests.length, "test")];
    const among = found < this.tests.length ? `${grouped(found)} found among ${all}` : all;
    this.count.textContent = found ? `Showing ${grouped(this.shown)} of ${among}` : `Nothing found among ${all}`;
    this.more.textContent = `Show ${Math.min(PAGE, found - this.shown)} more`;
    this.more.hidden = this.shown === found;
    this.remember();
  }

  lineOf(test) {
    const cells = this.columns.map((column) => html("td", { class: column.kind }, column.cell(test.figures[0], test)));
    // Dragging over a figure to copy it is not a click.
    const isSelecting = () => !getSelection().isCollapsed && test.line.contains(getSelection().anchorNode);
    const onclick = ({ detail }) => (detail === 0 || !isSelecting()) && this.toggle(test);
    return html("tr", { class: `row ${toneOf(test)}`, onclick }, cells);
  }

  toggle(test) {
    if (!this.open.delete(test.label)) this.open.add(test.label);
    this.showDetail(test);
    this.remember();
  }

  showDetail(test) {
    const isOpen = this.open.has(test.label);
    test.line.querySelector(".opener").setAttribute("aria-expanded", isOpen);
    if (!isOpen) return test.opened?.remove();
    test.detail ??= new Detail(test, this.columns.slice(1));
    test.opened ??= html("tr", {}, html("td", { class: "opened", colspan: this.columns.length }, test.detail.element));
    test.line.after(test.opened);
  }

  zoomOut() {
    for (const test of this.tests) if (test.opened?.isConnected) test.detail.flame?.zoomOut();
  }
}
