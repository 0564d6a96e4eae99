// A differential flame graph, callers above callees. Width is cost, and colour is its change.

const FRAME_HEIGHT = 22;
const NARROWEST_FRAME = 0.0015;

function treeOf(graph) {
  const path = [];
  return graph.nodes.map(([depth, frame, base, now]) => {
    const [name, place, own] = report.frames[frame];
    const node = { name, place, own, depth, costs: [now, base], delta: now - base, children: [] };
    node.parent = path[depth - 1];
    node.parent?.children.push(node);
    path[depth] = node;
    return node;
  });
}

// Without the first, which stands for the whole.
const framesOf = (graph) => graph.nodes.slice(1).map(([, frame]) => report.frames[frame]);

class Flame {
  constructor(graphs, figure) {
    this.figure = figure;
    this.graphs = graphs;
    this.side = 0;
    this.canvas = html("div", { class: "flame", onkeydown: (event) => this.onKey(event) });
    this.readout = html("p", { class: "readout" });
    this.caveat = html("p", { class: "caveat" });
    this.found = html("output", { class: "found" });
    this.search = html("input", {
      type: "search",
      placeholder: "Find a function",
      "aria-label": "Find a function",
      oninput: () => this.showMatches(),
    });
    this.reset = html("button", { class: "reset pill", onclick: () => this.zoomOut() }, "Reset zoom");
    this.events = graphs.map((graph) => graph.event);
    const names = graphs.map((graph) => (graph.isNative ? "native functions" : graph.event));
    this.eventSwitcher = switcher("Event", names, (index) => this.load(graphs[index]));
    this.title = html("h3");
    this.sideSwitcher = switcher("Widths", ["now", "baseline"], (side) => this.showSide(side));
    this.hint = html("span", { class: "caveat hint" }, "Click a function to zoom in.");
    const controls = [graphs.length > 1 && this.eventSwitcher, this.sideSwitcher, this.reset, this.hint, this.found, this.search];
    const tools = html("div", { class: "tools" }, this.title, controls);
    this.element = html("section", { class: "wide" }, tools, this.canvas, this.readout, this.caveat);
    this.load(graphs[0]);
  }

  has(name) {
    return this.graphs.some((graph) => framesOf(graph).some((frame) => frame[0] === name));
  }

  // Shows where a function is, or stops showing it.
  find(name, event) {
    this.search.value = this.search.value === name ? "" : name;
    this.eventSwitcher.choose(Math.max(0, this.events.indexOf(event)));
    this.showMatches();
    this.element.scrollIntoView({ block: "nearest" });
  }

  // A function's whole name finds that function alone. Other text may be anywhere in a name or place.
  matcher() {
    const text = this.search.value.trim();
    if (this.has(text)) return (name) => name === text;
    return (name, place) => Boolean(text) && `${name} ${place}`.toLowerCase().includes(text.toLowerCase());
  }

  // A match may be in another graph, on the other side only, outside the zoom, or too narrow to be drawn.
  showMatches() {
    const matches = this.matcher();
    const hasMatch = (graph) => framesOf(graph).some((frame) => matches(...frame));
    if (!hasMatch(this.graph) && this.graphs.some(hasMatch)) this.eventSwitcher.choose(this.graphs.findIndex(hasMatch));
    this.draw();
    const found = this.nodes.filter((node) => node.matches);
    if (!found.length || found.some((node) => node.button)) return;
    if (!found.some((node) => node.costs[this.side])) this.sideSwitcher.choose(1 - this.side);
    const cost = (node) => node.costs[this.side];
    const largest = found.reduce((one, other) => (cost(other) > cost(one) ? other : one));
    this.top = largest;
    while (this.top.parent && cost(largest) >= NARROWEST_FRAME * cost(this.top.parent)) this.top = this.top.parent;
    this.draw();
  }

  load(graph) {
    this.graph = graph;
    this.nodes = treeOf(graph);
    this.top = this.nodes[0];
    // A trifling change stays pale even if it is the largest.
    this.fullColour = Math.max(this.top.costs[0] / 200, 1, ...this.nodes.map((node) => Math.abs(node.delta)));
    this.title.textContent = graph.isNative ? "instructions by native function" : `${graph.event} by function`;
    this.sideSwitcher.hidden = !graph.differential;
    this.caveat.textContent = [
      !this.events.includes(this.figure) && `No graph of ${this.figure} was recorded, so this one is of ${graph.event}.`,
      `Each function lies under its ${graph.hasCallers ? "caller" : "library or file"}, and its width is its cost.`,
      "Bold is your own code.",
      graph.differential && "Orange ▲ grew and blue ▼ shrank, with what they call.",
      graph.beyondSteady && "It shows only the cost beyond that of a steady run.",
      "The graph's total can differ from the figure above.",
      graph.sampled && "From samples, so small differences are chance.",
      graph.abridged && "A .jsonl session keeps only the costliest functions, without their callers.",
    ]
      .filter(Boolean)
      .join(" ");
    this.sideSwitcher.choose(graph.differential ? this.side : 0);
  }

  showSide(side) {
    this.side = side;
    if (!this.top.costs[this.side]) this.top = this.nodes[0];
    this.draw();
  }

  zoom(node) {
    this.top = node;
    this.draw();
    node.button.focus({ preventScroll: true });
  }

  zoomOut() {
    if (this.top.parent) this.zoom(this.nodes[0]);
  }

  draw() {
    const [query, matches] = [this.search.value.trim(), this.matcher()];
    for (const node of this.nodes) {
      node.button = null;
      node.matches = Boolean(node.parent) && matches(node.name, node.place);
      node.underMatch = Boolean(node.parent?.matches || node.parent?.underMatch);
    }
    for (let caller = this.top.parent; caller; caller = caller.parent) this.place(caller, 0, 1);
    const whole = this.top.costs[this.side] || 1;
    const pending = [[this.top, 0, 1]];
    while (pending.length) {
      let [node, left, width] = pending.pop();
      this.place(node, left, width);
      for (const child of node.children) {
        const share = child.costs[this.side] / whole;
        if (share >= NARROWEST_FRAME) pending.push([child, left, share]);
        left += share;
      }
    }
    const drawn = this.nodes.filter((node) => node.button);
    this.canvas.replaceChildren(...drawn.map((node) => node.button));
    this.canvas.classList.toggle("searching", Boolean(query));
    this.canvas.style.height = `${(Math.max(...drawn.map((node) => node.depth)) + 1) * FRAME_HEIGHT}px`;
    this.top.button.tabIndex = 0;
    this.reset.disabled = !this.top.parent; // to hide it would move the graph under a finger
    this.hint.hidden = Boolean(query);
    this.found.textContent = query && this.describeMatches();
    this.readout.textContent = this.describe(this.top);
  }

  place(node, left, width) {
    const delta = this.graph.differential ? node.delta : 0;
    const strength = Math.sqrt(Math.abs(delta) / this.fullColour);
    const kinds = [node.own && "own", node.matches && "match", node.depth < this.top.depth && "caller"];
    const tell = () => (this.readout.textContent = this.describe(node));
    node.button = html(
      "button",
      {
        class: ["frame", delta > 0 ? "grew" : "shrank", ...kinds].filter(Boolean).join(" "),
        tabindex: -1,
        "aria-label": this.describe(node),
        style: {
          left: `${left * 100}%`,
          width: `${width * 100}%`,
          top: `${node.depth * FRAME_HEIGHT}px`,
          "--strength": `${Math.round(strength * 100)}%`,
        },
        onclick: () => this.zoom(node),
        onpointerenter: tell,
        onfocus: tell,
      },
      width > 0.02 && html("span", {}, node.name),
      width > 0.1 && strength > 0.1 && html("small", {}, `${delta > 0 ? "▲" : "▼"} ${signed(delta, this.graph.unit)}`),
    );
  }

  describe({ name, place, costs, delta }) {
    const { event, unit, differential } = this.graph;
    const share = percent(costs[this.side] / (this.nodes[0].costs[this.side] || 1));
    const cost = `${amount(costs[this.side], unit)} ${event}${this.side ? " in the baseline" : ""} (${share})`;
    const other = `${this.side ? "to" : "from"} ${amount(costs[1 - this.side], unit)}`;
    const change = delta ? `${signed(delta, unit)} ${other}` : "unchanged";
    return [name, place, cost, differential && change].filter(Boolean).join(" · ");
  }

  describeMatches() {
    const outermost = this.nodes.filter((node) => node.matches && !node.underMatch);
    const cost = outermost.reduce((sum, node) => sum + node.costs[this.side], 0);
    return outermost.length ? `${percent(cost / (this.nodes[0].costs[this.side] || 1))} matched` : "no match";
  }

  onKey(event) {
    const node = this.nodes.find((each) => each.button === event.target);
    if (!node) return;
    const level = this.nodes.filter((each) => each.button && each.depth === node.depth);
    const targets = {
      ArrowUp: node.parent,
      ArrowDown: node.children.find((child) => child.button),
      ArrowLeft: level[level.indexOf(node) - 1],
      ArrowRight: level[level.indexOf(node) + 1],
    };
    if (!(event.key in targets)) return;
    targets[event.key]?.button.focus();
    event.preventDefault();
  }
}
