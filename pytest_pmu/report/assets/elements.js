// The scripts are joined into one module, in the order that html.py lists them.

const report = JSON.parse(document.getElementById("data").textContent);

// Children that are strings become text nodes: nothing from the report is ever parsed as markup.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat(4)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const grouped = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: Math.abs(number) < 1000 ? 4 : 21 });

// As figures.py writes it.
function amount(number, unit) {
  const [size, name] = report.units[unit]?.find?.(([size]) => Math.abs(number) >= size) ?? [1, unit];
  return `${grouped(number / size)} ${name}`.trim();
}

const signed = (number, unit) => (number > 0 ? "+" : "") + amount(number, unit);

const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

const percent = (fraction) => `${(fraction * 100).toLocaleString("en-US", { maximumSignificantDigits: 2 })}%`;

// Each status has a sign as well as a tone, and the tones are orange against blue.
const STATUSES = {
  regressed: ["bad", "▲"],
  "not-comparable": ["bad", "≠"],
  "not compared": ["unsure", "≠"],
  accepted: ["unsure", "✓"],
  drifting: ["bad", "↗"],
  stepped: ["bad", "▲"],
  failing: ["unsure", "✕"],
  inconclusive: ["unsure", "?"],
  "slightly worse": ["unsure", "△"],
  "not counted": ["unsure", "∅"],
  improved: ["good", "▼"],
  new: ["plain", "+"],
  removed: ["plain", "−"],
  "not measured": ["plain", "∅"],
  "measured once": ["plain", "·"],
  counted: ["plain", "·"],
  "not gated": ["plain", "·"],
};

// Of a test or a figure.
const toneOf = ({ status, fails }) => (fails ? "bad" : (STATUSES[status]?.[0] ?? "plain"));

const signOf = (status) => html("span", { class: "sign", "aria-hidden": true }, STATUSES[status]?.[1] ?? "=");

const badge = (item) => html("span", { class: `badge ${toneOf(item)}` }, signOf(item.status), item.status);

const marksOf = (figure) => (figure?.marks ?? []).map((mark) => html("span", { class: "mark" }, mark));

// Text to paste elsewhere. Where the browser refuses the clipboard, the button selects it instead.
function copyable(text) {
  const code = html("code", {}, text);
  let timer;
  async function copy({ currentTarget: button }) {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    clearTimeout(timer);
    timer = setTimeout(() => (button.textContent = "Copy"), 1500);
  }
  return html("p", { class: "copyable" }, code, html("button", { class: "pill", onclick: copy }, "Copy"));
}

// A sandboxed frame, as on some CI servers, may refuse storage and history. The page works without them.
function ifAllowed(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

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
