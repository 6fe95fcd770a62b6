// Why a row lies where it does, how several differ from the rest, and how to set them aside.

const { kept, causes, names, canSetAside, cells } = json("reason-data");
const LISTED = 6;
const COMPARED = 12;
const NAMED = 8;
const ROUNDING = 1e-10;

const singles = (text) =>
  text && new Float32Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
const [observed, expected, places, gains, misfits] =
  ["observed", "expected", "places", "gains", "misfits"].map((name) => singles(cells?.[name]));
const perRow = observed?.length / misfits?.length;
const slots = cells?.points && new Map(cells.points.map((point, slot) => [point, slot]));
const slotOf = (row) => (slots ? slots.get(row) : cells ? row : undefined);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const leading = (items, size, count) =>
  items.filter((item) => size(item)).sort((a, b) => Math.abs(size(b)) - Math.abs(size(a))).slice(0, count);
const paragraph = (words) => element("p", { className: "explanation" }, words);

// Write a number down to the digit that `step` is in.
function figure(value, step) {
  if (!Number.isFinite(value)) return "blank";
  const last = Math.floor(Math.log10(Math.abs(step) || 1));
  const digits = Math.floor(Math.log10(Math.abs(value))) - last + 1;
  if (digits < 1) return "0";
  const isPlain = last > -9 && Math.abs(value) < 1e12;
  const text = isPlain ? value.toFixed(Math.max(-last, 0)) : value.toExponential(Math.min(digits, 15) - 1);
  return text.replace(/^-/, "−");
}

const signed = (value, step) => figure(value, step).replace(/^(?!−|0$)/, "+");

// Write a cell that is given in standard deviations from its column's mean. `total` makes a count.
function cellText(column, standard, total = 1, precision = 0.02) {
  const [centre, spread] = [cells.means[column] * total, cells.deviations[column] * total];
  return figure(centre + spread * standard, spread * precision);
}

// The same as it was typed, if it ends within the digits that single precision has kept.
function typedText(column, standard, total) {
  const long = cellText(column, standard, total, 1e-5 * Math.max(Math.abs(standard), 1e-3));
  const typed = long.replace(/\.0+(?=e|$)|(\.\d*[1-9])0+(?=e|$)/, "$1");
  return typed === long ? cellText(column, standard, total, 0.002) : typed;
}

function listing(heading, headers, rows) {
  const line = ([name, ...texts], tag) =>
    element("tr", {}, element("th", { className: "text" }, name), ...texts.map((text) => element(tag, {}, text)));
  const table = element("table", {},
    element("thead", {}, line(headers, "th")), element("tbody", {}, ...rows.map((row) => line(row, "td"))));
  return element("div", {}, element("h4", {}, heading), element("div", { className: "scroll" }, table));
}

function cellsOf(slot) {
  const found = new Map();
  for (let at = slot * perRow; at < (slot + 1) * perRow; at++) {
    const [column, seen, fit] = [places ? places[at] : at % perRow, observed[at], expected[at]];
    found.set(column, { column, seen, fit, move: cells.isCleaned ? fit : seen });
  }
  return [...found.values()];
}

function explained(row, axes) {
  const slot = slotOf(row);
  const cause = Object.hasOwn(causes, data.labels[row]) ? [paragraph(causes[data.labels[row]])] : [];
  if (slot === undefined) {
    const scores = axes.map(({ name, values }) => [name, figure(values[row], values[row] / 1000)]);
    const why = cells ? "the cells only of the rows that lie furthest out" : "no cells, and so cannot name the columns that count";
    return [...cause, listing("Scores", ["Axis", "Score"], scores), paragraph(`This report holds ${why}.`)];
  }
  const [own, total, count] = [cellsOf(slot), cells.totals?.[slot], cells.depth || LISTED];
  const start = ({ column, seen }) => [cells.columns[column], typedText(column, seen, total)];
  const drivers = axes.map((axis) => {
    const [weights, score] = [cells.weights[data.axes.indexOf(axis)], axis.values[row]];
    const heading = `${axis.name} is ${figure(score, score / 1000)}`;
    if (!weights) return paragraph(`${heading}. The file has room for the columns of the first ${cells.axes} axes only.`);
    const part = ({ column, move }) => move * weights[column] || 0;
    const top = leading(own, part, count);
    const step = Math.max(...top.map((cell) => Math.abs(part(cell))), 0) / 100;
    const rows = top.map((cell) => [...start(cell), cellText(cell.column, 0, total), signed(part(cell), step)]);
    const rest = signed(score - top.reduce((sum, cell) => sum + part(cell), 0), Math.max(step, Math.abs(score) / 1000));
    if (cells.isExact && rest !== "0") rows.push(["All else", "", "", rest]);
    return listing(heading, ["Column", "Observed", "Average", "Adds"], rows);
  });
  const share = ({ column, seen, fit }) => ((seen - fit) * gains[column]) ** 2 / misfits[slot] || 0;
  const misses = leading(own, share, count).filter((cell, _, [worst]) => share(cell) >= share(worst) / 200).map((cell) =>
    [...start(cell), cellText(cell.column, cell.fit, total), `${figure(100 * share(cell), Math.min(1, 50 * share(cell)))}%`]);
  const model = kept > 1 ? `${kept} kept axes` : "kept axis";
  const residual = misfits[slot] > ROUNDING
    ? listing("Its residual", ["Column", "Observed", "Expected", "Share"], misses)
    : paragraph(`It has no residual: all of it lies on the ${model}.`);
  const likeness = cells.isExact ? "" : " These scores are no sum of columns, so what each adds is only a guide.";
  return [...cause, ...drivers, residual,
    paragraph(`A column adds to a score by lying off its average. Expected is what the row's scores on the ${model} predict, by least squares.${likeness}`)];
}

// Return each column's mean among some rows: from their cells, or else from their scores.
function columnMeans(rows, everyone) {
  if (!places) {
    return cells.columns.map((_, column) =>
      mean(rows.map((row) => observed[slotOf(row) * perRow + column]).filter(Number.isFinite)));
  }
  const shifts = cells.slopes.map((_, j) => {
    const [these, all] = [rows, everyone].map((some) => mean(some.map((row) => data.axes[j].values[row])));
    return these - all;
  });
  return cells.columns.map((_, column) => shifts.reduce((sum, shift, j) => sum + shift * cells.slopes[j][column], 0));
}

function compared(selected, axes) {
  const everyone = [...Array(data.active).keys()];
  const sides = [[...selected], everyone.filter((row) => !selected.has(row))];
  if (!sides[1].length) return [paragraph("No rows are left to compare these with.")];
  const scores = axes.map(({ name, values }) => {
    const means = sides.map((rows) => mean(rows.map((row) => values[row])));
    const [low, high] = extent(values);
    return [name, ...means.map((each) => figure(each, (high - low) / 200))];
  });
  const parts = [listing("Mean scores", ["Axis", "Selected", "The rest"], scores)];
  if (!cells) return parts;
  const [these, others] = sides.map((rows) => columnMeans(rows, everyone));
  const gap = (column) => these[column] - others[column];
  const rows = leading([...cells.columns.keys()], gap, COMPARED).map((column) => [
    cells.columns[column],
    ...[these, others].map((means) => cellText(column, means[column], cells.totals ? 100 : 1)),
    signed(gap(column), 0.01),
  ]);
  const heading = cells.totals ? "Mean percentages of the row" : "Means of the columns";
  const source = places ? ` The file has no room for every cell, so the means are what ${cells.slopes.length} axes predict.` : "";
  return [listing(heading, ["Column", "Selected", "The rest", "Gap"], rows), ...parts,
    paragraph(`These columns differ most. The gap is in standard deviations of all the rows. Rows picked by eye differ by design, so this is no test.${source}`)];
}

// Return the command, or the argument, that places these rows without letting them shape the axes.
function settingAside(rows) {
  const nameOf = (row) => names[row] ?? data.labels[row];
  const [own, command] = [rows.map(nameOf), document.getElementById("command")?.textContent ?? ""];
  if (!/^karhunen (?!demo)/.test(command)) {
    const all = [...Array(data.rows).keys()].slice(data.active).map(nameOf).concat(own);
    return `supplementary_rows=[${all.map((name) => (data.areNumbered ? name : JSON.stringify(name))).join(", ")}]`;
  }
  const quoted = (text) => (/^[\w.,/+-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);
  const lists = own.some((name) => /,|^\s|\s$/.test(name)) ? own : [own.join(",")];
  return [command, ...lists.map((list) => `--supplementary-rows=${quoted(list)}`)].join(" ");
}

function reasons({ selected, x, y }, clear) {
  const [rows, axes] = [[...selected].sort((a, b) => a - b), [...new Set([x, y])].filter(({ isOrder }) => !isOrder)];
  if (!rows.length) return [];
  const more = rows.length > NAMED ? ` and ${counted(rows.length - NAMED)} more` : "";
  const who = rows.slice(0, NAMED).map((row) => data.labels[row]).join(", ") + more;
  const parts = rows.length > 1 ? compared(selected, axes) : explained(rows[0], axes);
  const [active, status] = [rows.filter((row) => row < data.active), element("span", { role: "status" })];
  const tools = element("div", { className: "tools" }, button("Clear the selection", clear), status);
  if (canSetAside && active.length) {
    const [text, them] = [settingAside(active), active.length > 1 ? "them" : "it"];
    const isCommand = text.startsWith("karhunen");
    parts.push(paragraph(`To keep ${them} on the map without letting ${them} shape the axes, ${isCommand ? "run" : "give kh.analyze"}:`));
    parts.push(element("pre", { id: "map-command" }, text));
    tools.prepend(copyButton(isCommand ? "Copy the command" : "Copy the argument", () => text, status));
  }
  return [element("h3", {}, rows.length > 1 ? `${counted(rows.length)} rows: ${who}` : `Row ${who}`), ...parts, tools];
}
