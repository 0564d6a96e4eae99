// The scripts are joined into one module, in the order that html.py lists them.

const report = JSON.parse(document.getElementById("data").textContent);

// Children that are strings become text nodes: nothing from the report is ever parsed as markup.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const grouped = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: Math.abs(number) < 1000 ? 4 : 21 });

const signed = (number) => (number > 0 ? "+" : "") + grouped(number);

const percent = (fraction) => `${(fraction * 100).toLocaleString("en-US", { maximumSignificantDigits: 2 })}%`;

// Each status has a sign as well as a tone, and the tones are orange against blue.
const STATUSES = {
  regressed: ["bad", "▲"],
  "not-comparable": ["bad", "≠"],
  drifting: ["bad", "↗"],
  stepped: ["bad", "▲"],
  inconclusive: ["unsure", "?"],
  "not counted": ["unsure", "∅"],
  improved: ["good", "▼"],
  new: ["plain", "+"],
  missing: ["plain", "−"],
  "not gated": ["plain", "·"],
};

const toneOf = (status) => STATUSES[status]?.[0] ?? "plain";

const signOf = (status) => html("span", { class: "sign", "aria-hidden": true }, STATUSES[status]?.[1] ?? "=");

// Buttons of which one is pressed.
function switcher(title, names, onChoice) {
  const buttons = names.map((name, index) =>
    html("button", { "aria-pressed": index === 0, onclick: () => choose(index) }, name),
  );
  function choose(chosen) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
    onChoice(chosen);
  }
  return Object.assign(html("span", { class: "switcher", role: "group", "aria-label": title }, buttons), { choose });
}
