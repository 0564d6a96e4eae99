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
  // A test that is dearer than at its best may still be cheaper than at first.
  const lasting = report.mode === "history" && test.figures[0].trend.shifts.findLast((shift) => shift.lasts);
  return [
    html("button", { class: "opener", "aria-expanded": false }, html("span", {}, parts)),
    lasting && html("p", { class: "also" }, `${lasting.kind} ${lasting.change} by ${report.sessions[lasting.to].name}`),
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

const comparable = (text) => text.normalize().toLowerCase();

// What the filter finds a test by. In a history, that includes the functions and commits of its shifts.
function wordsOf(test) {
  const words = [test.label, test.label.replaceAll("\\\\", "\\"), test.id, test.status];
  for (const figure of test.figures) {
    if (!figure.quiet) words.push(figure.name, figure.backend);
    for (const { name, place } of figure.functions ?? []) words.push(name, place);
    for (const shift of report.mode === "history" ? figure.trend.shifts : []) {
      const sessions = report.sessions.slice(shift.from + 1, shift.to + 1);
      words.push(shift.functions, sessions.map(({ file, hash, commit }) => [file, hash, commit]));
    }
  }
  return comparable(words.flat(2).join(" "));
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
    this.more = html("button", { id: "more", class: "pill", onclick: () => this.extend() }, `Show ${PAGE} more`);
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
      { class: report.mode === "session" ? undefined : "comparing" },
      html("div", { class: "tools" }, this.chips(), this.filter),
      report.mode === "comparison" && html("p", { class: "key" }, report.words.detects, gaugeLegend()),
      html("div", { class: "sheet" }, table),
      html("div", { class: "tools" }, this.count, this.more),
      this.glossary(),
    );
    if (columns[state.sorted]?.order) this.sortBy(columns[state.sorted], state.descending);
    else this.refresh();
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

  glossary() {
    const statuses = [...new Set(this.tests.map((test) => test.status))].filter((status) => report.words.statuses[status]);
    const entries = statuses.map((status) => [html("dt", {}, status), html("dd", {}, report.words.statuses[status])]);
    return entries.length && html("dl", { class: "glossary caveat" }, entries);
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
    const words = comparable(this.filter.value).split(/\s+/).filter(Boolean);
    this.matching = this.tests.filter(
      (test) =>
        (!this.statuses.size || this.statuses.has(test.status)) &&
        words.every((word) => (test.words ??= wordsOf(test)).includes(word)),
    );
    this.shown = 0;
    this.body.replaceChildren();
    this.extend();
    this.remember();
  }

  remember() {
    const state = {
      filter: this.filter.value,
      statuses: [...this.statuses],
      sorted: this.columns.indexOf(this.sorted),
      descending: this.descending,
      open: [...this.open],
    };
    ifAllowed(() => history.replaceState(state, ""));
  }

  extend() {
    for (const test of this.matching.slice(this.shown, this.shown + PAGE)) {
      this.body.append((test.line ??= this.lineOf(test)));
      this.showDetail(test);
      this.shown += 1;
    }
    const filtered = this.matching.length < this.tests.length ? ` that match, of ${grouped(this.tests.length)}` : "";
    this.count.textContent = `Showing ${grouped(this.shown)} of ${grouped(this.matching.length)}${filtered}`;
    this.more.hidden = this.shown === this.matching.length;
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
