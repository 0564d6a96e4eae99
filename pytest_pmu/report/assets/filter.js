// Which tests the text in the filter finds.

const comparable = (text) => text.normalize().toLowerCase();

const namesOfSession = ({ file, hash, commit }) => [file, hash, commit];

// A test's ids, the files of its main functions, and the names of all else that it can be found by.
function termsOf(test) {
  const ids = [test.label, test.label.replaceAll("\\\\", "\\"), test.id, ...(test.earlierIds ?? [])];
  const [names, places] = [[test.status], []];
  for (const figure of test.figures) {
    if (!figure.quiet) names.push(figure.name, figure.backend);
    for (const { name, place } of figure.functions ?? []) {
      names.push(name);
      places.push(place);
    }
    for (const number of figure.graphs ?? []) {
      names.push(framesOf(report.graphs[number]).map(([name]) => name));
    }
    for (const shift of report.mode === "history" ? figure.trend.shifts : []) {
      names.push(shift.functions, report.sessions.slice(shift.from + 1, shift.to + 1).flatMap(namesOfSession));
    }
  }
  const lines = (texts) => comparable([...new Set(texts.flat())].join("\n"));
  return { ids: lines(ids), names: lines(names), places: lines(places) };
}

// An id must hold each word somewhere. A name must hold the whole text, from the start of one of its words,
// and to the end of one if any name does so: "Step 4" is not "Step 41", and "parse" is not "parse_all".
function testsMatching(text, tests) {
  const words = comparable(text).split(/\s+/).filter(Boolean);
  if (!words.length) return tests;
  const phrase = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join(" +");
  const whole = new RegExp(`(?<![\\p{L}\\p{N}_])${phrase}(?![\\p{L}\\p{N}_])`, "u");
  const begun = new RegExp(`(?<![\\p{L}\\p{N}])${phrase}`, "u");
  for (const test of tests) test.terms ??= termsOf(test);
  const sessions = report.mode === "history" ? comparable(report.sessions.flatMap(namesOfSession).join("\n")) : "";
  const name = whole.test(sessions) || tests.some(({ terms }) => whole.test(terms.names)) ? whole : begun;
  const mayBeFile = /[./]/.test(text);
  return tests.filter(
    ({ terms }) =>
      words.every((word) => terms.ids.includes(word)) || name.test(terms.names) || (mayBeFile && begun.test(terms.places)),
  );
}
