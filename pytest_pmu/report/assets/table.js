// The table: sorted, filtered, and drawn a page at a time so that thousands of tests stay quick.

const PAGE = 200;

const textColumn = (title, key) => ({ title, kind: key, order: (row) => row[key], cell: (row) => row[key] });

const figureColumn = (title, key) => ({
  title,
  kind: `figure ${key}`,
  descending: true,
  order: (row) => row[key][0],
  cell: (row) => row[key][1],
});

const statusColumn = (title) => ({
  title,
  kind: "status",
  order: (row) => row.rank,
  cell: (row) => [
    html("span", { class: `badge ${toneOf(row.status)}` }, signOf(row.status), row.status),
    (row.marks ?? []).map((mark) => html("span", { class: "mark" }, mark)),
  ],
});

function testName(row) {
  const cut = row.label.includes("::") ? row.label.indexOf("::") + 2 : 0;
  const parts = [html("span", { class: "path" }, row.label.slice(0, cut)), html("wbr"), row.label.slice(cut)];
  return html("button", { class: "opener", "aria-expanded": false }, html("span", {}, parts));
}

function columnsFor(mode) {
  const lead = [{ ...textColumn("Test", "label"), cell: testName }, textColumn("Figure", "name")];
  const backend = textColumn("Back end", "backend");
  if (mode === "session") {
    return [...lead, figureColumn("Value", "new"), figureColumn("Noise", "detects"), backend, statusColumn("Status")];
  }
  const [before, after] = mode === "history" ? ["First", "Latest"] : ["Baseline", "Now"];
  lead.push(figureColumn(before, "base"), figureColumn(after, "new"), figureColumn("Change", "change"));
  if (mode === "history") {
    return [...lead, { title: "Trend", kind: "drawing", cell: sparkline }, backend, statusColumn("Status")];
  }
  const drawing = { title: gaugeAxis(), kind: "drawing", cell: gauge };
  return [...lead, drawing, figureColumn("Detects", "detects"), backend, statusColumn("Verdict")];
}

class Table {
  constructor(rows, columns) {
    this.rows = rows.map((row, rank) => ({
      ...row,
      rank,
      words: [row.label, row.name, row.backend, row.status, ...(row.culprits ?? []).map((each) => each.function)]
        .join(" ")
        .toLowerCase(),
    }));
    this.columns = columns;
    this.statuses = new Set();
    this.heads = columns.map((column) =>
      html(
        "th",
        { class: column.kind, scope: "col" },
        column.order ? html("button", { onclick: () => this.sortBy(column) }, column.title) : column.title,
      ),
    );
    this.body = html("tbody");
    this.count = html("output", { id: "count" });
    this.more = html("button", { id: "more", onclick: () => this.extend() }, `Show ${PAGE} more`);
    this.filter = html("input", {
      id: "filter",
      type: "search",
      placeholder: "Filter tests and functions  ( / )",
      "aria-label": "Filter tests and functions",
      oninput: () => this.refresh(),
    });
    const table = html("table", {}, html("thead", {}, html("tr", {}, this.heads)), this.body);
    this.element = html(
      "section",
      {},
      html("div", { class: "tools" }, this.chips(), this.filter),
      html("div", { class: "sheet" }, table),
      html("div", { class: "tools" }, this.count, this.more, report.mode === "comparison" && gaugeLegend()),
    );
    this.refresh();
  }

  chips() {
    const numbers = new Map();
    for (const { status } of this.rows) numbers.set(status, (numbers.get(status) ?? 0) + 1);
    return [...numbers].map(([status, number]) => {
      const onclick = ({ currentTarget }) => {
        if (!this.statuses.delete(status)) this.statuses.add(status);
        currentTarget.setAttribute("aria-pressed", this.statuses.has(status));
        this.refresh();
      };
      const attributes = { class: `chip ${toneOf(status)}`, "data-status": status, "aria-pressed": false, onclick };
      return html("button", attributes, signOf(status), html("b", {}, grouped(number)), status);
    });
  }

  sortBy(column) {
    const descending = this.sorted === column ? !this.descending : Boolean(column.descending);
    Object.assign(this, { sorted: column, descending });
    this.rows.sort((one, other) => {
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
    const words = this.filter.value.toLowerCase().split(/\s+/);
    this.matching = this.rows.filter(
      (row) => (!this.statuses.size || this.statuses.has(row.status)) && words.every((word) => row.words.includes(word)),
    );
    this.shown = 0;
    this.body.replaceChildren();
    this.extend();
  }

  extend() {
    for (const row of this.matching.slice(this.shown, this.shown + PAGE)) {
      this.body.append((row.line ??= this.lineOf(row)));
      if (row.isOpen) this.body.append(row.detail);
      this.shown += 1;
    }
    const filtered = this.matching.length < this.rows.length ? ` that match, of ${grouped(this.rows.length)}` : "";
    this.count.textContent = `Showing ${grouped(this.shown)} of ${grouped(this.matching.length)}${filtered}`;
    this.more.hidden = this.shown === this.matching.length;
  }

  lineOf(row) {
    const cells = this.columns.map((column) => html("td", { class: column.kind }, column.cell(row)));
    // Dragging over a figure to copy it is not a click.
    const onclick = ({ detail }) => (detail === 0 || getSelection().isCollapsed) && this.toggle(row);
    return html("tr", { class: `row ${toneOf(row.status)}`, onclick }, cells);
  }

  toggle(row) {
    row.isOpen = !row.isOpen;
    row.line.querySelector(".opener").setAttribute("aria-expanded", row.isOpen);
    row.detail ??= html("tr", {}, html("td", { class: "opened", colspan: this.columns.length }, detailOf(row)));
    if (row.isOpen) row.line.after(row.detail);
    else row.detail.remove();
  }
}
