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

class Flame {
  constructor(graphs) {
    this.side = 0;
    this.canvas = html("div", { class: "flame", onkeydown: (event) => this.onKey(event) });
    this.readout = html("p", { class: "readout" });
    this.caveat = html("p", { class: "caveat" });
    this.found = html("output", { class: "found" });
    this.search = html("input", {
      type: "search",
      placeholder: "Find a function",
      "aria-label": "Find a function",
      oninput: () => this.draw(),
    });
    this.reset = html("button", { class: "reset", onclick: () => this.zoom(this.nodes[0]) }, "Reset zoom");
    this.events = graphs.map((graph) => graph.event);
    this.eventSwitcher = switcher("Event", this.events, (index) => this.load(graphs[index]));
    const tools = html(
      "div",
      { class: "tools" },
      html("h3", {}, graphs[0].differential ? "Where the cost moved" : "Where the cost is"),
      graphs.length > 1 && this.eventSwitcher,
      graphs[0].differential && switcher("Widths", ["now", "baseline"], (side) => this.showSide(side)),
      this.reset,
      this.found,
      this.search,
    );
    this.element = html("section", { class: "wide" }, tools, this.canvas, this.readout, this.caveat);
    this.load(graphs[0]);
  }

  showEvent(event) {
    this.eventSwitcher.choose(Math.max(0, this.events.indexOf(event)));
  }

  load(graph) {
    this.graph = graph;
    this.nodes = treeOf(graph);
    this.top = this.nodes[0];
    // A trifling change stays pale even if it is the largest.
    this.fullColour = Math.max(this.top.costs[0] / 200, 1, ...this.nodes.map((node) => Math.abs(node.delta)));
    if (!graph.differential) this.side = 0;
    this.caveat.textContent = [
      graph.differential && "Orange ▲ grew and blue ▼ shrank, with their callees. Bold is your own code.",
      "A profile's total can differ from the gated count.",
      graph.sampled && "From samples, so small differences are chance.",
      graph.abridged && "A plain session keeps only the costliest functions, without their callers.",
    ]
      .filter(Boolean)
      .join(" ");
    this.draw();
  }

  showSide(side) {
    this.side = this.graph.differential ? side : 0;
    if (!this.top.costs[this.side]) this.top = this.nodes[0];
    this.draw();
  }

  zoom(node) {
    this.top = node;
    this.draw();
    node.button.focus({ preventScroll: true });
  }

  draw() {
    const query = this.search.value.trim().toLowerCase();
    for (const node of this.nodes) {
      node.button = null;
      node.matches = Boolean(query && node.parent && `${node.name} ${node.place}`.toLowerCase().includes(query));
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
    this.reset.hidden = !this.top.parent;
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
      width > 0.1 && strength > 0.1 && html("small", {}, `${delta > 0 ? "▲" : "▼"} ${signed(delta)}`),
    );
  }

  describe({ name, place, costs: [now, base], delta }) {
    const share = percent(now / (this.nodes[0].costs[0] || 1));
    const change = delta ? `${signed(delta)} from ${grouped(base)}` : "unchanged";
    const parts = [name, place, `${grouped(now)} ${this.graph.event} (${share})`, this.graph.differential && change];
    return parts.filter(Boolean).join(" · ");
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
    if (event.key === "Escape") this.zoom(this.nodes[0]);
    else if (event.key in targets) targets[event.key]?.button.focus();
    else return;
    event.preventDefault();
  }
}
