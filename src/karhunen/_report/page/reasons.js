// Why a row lies where it does, how several differ from the rest, and how to set them aside.

const { kept, withData, causes, names, canSetAside, repeats, cells } = json("reason-data");
const LISTED = 6;
const COMPARED = 12;
const NAMED = 8;
const ROUNDING = 1e-10;

const singles = (text) => text && new Float32Array(decoded(text));
const rough = cells?.rough && new Int8Array(decoded(cells.rough.cells));
const [observed, expected, places, gains, misfits] =
  ["observed", "expected", "places", "gains", "misfits"].map((name) => singles(cells?.[name]));
const perRow = observed?.length / misfits?.length;
const slots = cells?.points && new Map(cells.points.map((point, slot) => [point, slot]));
const slotOf = (row) => (slots ? slots.get(row) : cells ? row : undefined);
const leading = (items, size, count) =>
  items.filter((item) => size(item)).sort((a, b) => Math.abs(size(b)) - Math.abs(size(a))).slice(0, count);
const paragraph = (words) => element("p", { className: "explanation" }, words);

// Write a number down to the digit that `step` is in.
function figure(value, step) {
  if (!Number.isFinite(value)) return "blank";
  const last = Math.floor(Math.log10(Math.abs(step) || 1));
  const digits = Math.floor(Math.log10(Math.abs(value))) - last + 1;
  if (digits < 1) return "0";
  const isPlain = Math.abs(value) >= 1e-5 && Math.abs(value) < 1e12;
  const text = isPlain ? value.toFixed(Math.min(Math.max(-last, 0), 12)) : value.toExponential(Math.min(digits, 15) - 1);
  return text.replace(/^-/, "−");
}

const signed = (value, step) => figure(value, step).replace(/^(?!−|0$)/, "+");

// Write a cell that is given in standard deviations from its column's mean. `total` makes a count.
function cellText(column, standard, total = 1, precision = 0.02, { means, deviations } = cells) {
  const [centre, spread] = [means[column] * total, deviations[column] * total];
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
    found.set(column, { column, seen, fit, move: cells.isCleaned || Number.isNaN(seen) ? fit : seen });
  }
  return [...found.values()];
}

function explained(row, axes) {
  const slot = slotOf(row);
  const cause = Object.hasOwn(causes, data.labels[row]) ? [paragraph(causes[data.labels[row]])] : [];
  if (slot === undefined) {
    const scores = axes.map(({ name, values }) => [name, figure(values[row], values[row] / 1000)]);
    const why = cells ? "the cells only of the rows that lie furthest out" : "no cells, and so cannot name the columns that count";
    const how = withData ? "" : " One that is written with --with-data can.";
    return [...cause, listing("Scores", ["Axis", "Score"], scores), paragraph(`This report holds ${why}.${how}`)];
  }
  const [own, total, count] = [cellsOf(slot), cells.totals?.[slot], cells.depth || LISTED];
  const start = ({ column, seen, fit }) =>
    [cells.columns[column], Number.isNaN(seen) ? `blank (≈ ${cellText(column, fit, total)})` : typedText(column, seen, total)];
  const drivers = axes.map((axis) => {
    const [weights, score] = [cells.weights[data.axes.indexOf(axis)], axis.values[row]];
    if (score === null) return paragraph(`It has no place on ${axis.name}.`);
    const heading = `${axis.name} is ${figure(score, score / 1000)}`;
    if (!weights) return paragraph(`${heading}. The report cannot name the columns behind this axis.`);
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

// Return the weighted mean and standard deviation of some rows' values, without the blanks.
function moments(rows, valueOf) {
  let [count, sum, squares] = [0, 0, 0];
  for (const row of rows) {
    const [value, weight] = [valueOf(row), repeats?.[row] ?? 1];
    if (!Number.isFinite(value)) continue;
    count += weight;
    sum += weight * value;
    squares += weight * value ** 2;
  }
  return { mean: sum / count, deviation: Math.sqrt((squares - sum ** 2 / count) / (count - 1)) };
}

// Return the best view of the columns that the file has room for: `of` gives a column's mean and
// deviation among some rows.
function columnView(everyone) {
  if (!places) {
    const of = (rows, column) => moments(rows, (row) => observed[slotOf(row) * perRow + column]);
    return { of, listed: cells, precision: 0.02, heading: "" };
  }
  if (rough) {
    const { columns, steps, knee } = cells.rough;
    const values = Array.from({ length: 256 }, (_, j) => (j ? knee * Math.sinh((j - 128) / steps) : NaN));
    const of = (rows, column) => moments(rows, (row) => values[rough[row * columns.length + column] + 128]);
    return { of, listed: cells.rough, precision: 0.2, heading: ", roughly" };
  }
  const centres = new Map();
  const centre = (rows) => centres.get(rows) ??
    centres.set(rows, cells.slopes.map((_, j) => moments(rows, (row) => data.axes[j].values[row]).mean)).get(rows);
  const of = (rows, column) => ({
    mean: centre(rows).reduce((sum, score, j) => sum + (score - centre(everyone)[j]) * cells.slopes[j][column], 0),
    deviation: 1,
  });
  const heading = `, only as ${cells.slopes.length} axes predict them: the file has no room for every cell`;
  return { of, listed: cells, precision: 0.2, heading };
}

function compared(selected, axes) {
  const everyone = [...Array(data.active).keys()];
  const sides = [[...selected], everyone.filter((row) => !selected.has(row))];
  if (!sides[1].length) return [paragraph("No rows are left to compare these with.")];
  const scores = axes.map(({ name, values }) => {
    const [low, high] = extent(values);
    return [name, ...sides.map((rows) => figure(moments(rows, (row) => values[row]).mean, (high - low) / 200))];
  });
  const parts = [listing("Mean scores", ["Axis", "Selected", "The rest"], scores)];
  if (!cells) return parts;
  const { of, listed, precision, heading } = columnView(everyone);
  const columns = listed.columns.map((name, column) => {
    const means = sides.map((rows) => of(rows, column).mean);
    return { name, column, means, gap: (means[0] - means[1]) / of(everyone, column).deviation };
  });
  const rows = leading(columns, ({ gap }) => Number.isFinite(gap) && gap, COMPARED).map(({ name, column, means, gap }) =>
    [name, ...means.map((mean) => cellText(column, mean, cells.totals ? 100 : 1, precision, listed)), signed(gap, precision / 2)]);
  const what = cells.totals ? "Mean percentages of the row" : "Means of the columns";
  return [listing(what + heading, ["Column", "Selected", "The rest", "Gap"], rows), ...parts,
    paragraph("These columns differ most. The gap is in standard deviations of the map's rows. Rows picked by eye differ by design, so this is no test.")];
}

// Quote text for the reader's shell. Double quotes suit every shell, but do not tame every character.
function quoted(text) {
  if (/^[\w.,/+-]+$/.test(text)) return text;
  if (!/["“”„$`\\!]/.test(text)) return `"${text}"`;
  const isPowerShell = navigator.platform.startsWith("Win");
  return `'${isPowerShell ? text.replace(/['‘’‚‛]/g, "$&$&") : text.replaceAll("'", `'"'"'`)}'`;
}

const nameOf = (row) => names[row] ?? data.labels[row];

// Return the command, or the argument, that places these rows without letting them shape the axes.
function settingAside(rows) {
  const [own, command] = [rows.map(nameOf), document.getElementById("command")?.textContent ?? ""];
  if (!/^karhunen (?!demo)/.test(command)) {
    const all = [...Array(data.rows).keys()].slice(data.active).map(nameOf).concat(own);
    return `supplementary_rows=[${all.map((name) => (data.areNumbered ? name : JSON.stringify(name))).join(", ")}]`;
  }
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
  // A page that embeds the report may set the rows aside itself, and then cancels this event.
  const offer = new CustomEvent("offer-set-aside", { cancelable: true, detail: { names: active.map(nameOf), tools } });
  if (canSetAside && active.length && document.dispatchEvent(offer)) {
    const [text, them] = [settingAside(active), active.length > 1 ? "them" : "it"];
    const isCommand = text.startsWith("karhunen");
    parts.push(paragraph(`To keep ${them} on the map without letting ${them} shape the axes, ${isCommand ? "run" : "give kh.analyze"}:`));
    parts.push(element("pre", { id: "map-command" }, text));
    tools.prepend(copyButton(isCommand ? "Copy the command" : "Copy the argument", () => ({ "text/plain": text }), status));
  }
  return [element("h3", {}, rows.length > 1 ? `${counted(rows.length)} rows: ${who}` : `Row ${who}`), ...parts, tools];
}
