// Taking things out of the page: figures as files, and tables sorted, searched and copied.

const tables = json("table-data");
const MOST_ROWS = 2000;
const PRINT_SCALE = 300 / 96;
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

function asPng(image) {
  const [width, height] = ["width", "height"].map((side) => PRINT_SCALE * image.getAttribute(side));
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL();
}

for (const figure of document.querySelectorAll("figure:has(> img)")) {
  const [images, name] = [[...figure.querySelectorAll("img")], figure.id.replace("figure-", "")];
  const shown = () => images.find((image) => image.offsetWidth);
  const isDrawing = (image) => image.src.startsWith("data:image/svg");
  const buttons = [button("Save as PNG", () => save(`${name}.png`, isDrawing(shown()) ? asPng(shown()) : shown().src))];
  if (images.every(isDrawing)) buttons.unshift(button("Save as SVG", () => save(`${name}.svg`, shown().src)));
  figure.append(element("div", { className: "tools" }, ...buttons));
}

// Return a table that a word processor takes as one, with its numbers rounded as they are shown.
function markedUp(columns, rows) {
  const line = (tag, textOf) => element("tr", {}, ...columns.map((column) =>
    element(tag, { align: column.isNumeric ? "right" : "left" }, textOf(column))));
  const table = element("table", { border: 1, cellSpacing: 0, cellPadding: 3 }, line("th", ({ name }) => name));
  for (const row of rows) {
    table.append(line("td", ({ cells, values, isNumeric }) =>
      values[row] === null ? "" : isNumeric || typeof values[row] !== "string" ? cells[row] : values[row]));
  }
  return `<meta charset="utf-8">${table.outerHTML}`;
}

function delimited(columns, rows, mark) {
  const written = (value) =>
    typeof value === "string" && /[",\t]/.test(value) ? `"${value.replaceAll('"', '""')}"` : (value ?? "");
  const lines = [columns.map(({ name }) => name), ...rows.map((row) => columns.map(({ values }) => values[row]))];
  return lines.map((cells) => `${cells.map(written).join(mark)}\r\n`).join("");
}

function sorted(rows, { values, isNumeric }, direction) {
  const compare = isNumeric ? (a, b) => a - b || 0 : inOrder;
  const known = rows.filter((row) => values[row] !== null);
  known.sort((a, b) => direction * compare(values[a], values[b]));
  return [...known, ...rows.filter((row) => values[row] === null)];
}

function equip(name, { columns, whole: [nRows, nColumns] }) {
  for (const column of columns.filter(({ values }) => typeof values === "string")) {
    column.values = Array.from(new Float64Array(decoded(column.values)), (value) => (Number.isNaN(value) ? null : value));
  }
  const section = document.getElementById(`table-${name}`);
  const [head, body, cut] = ["thead tr", "tbody", ".cut"].map((part) => section.querySelector(part));
  const all = [...columns[0].cells.keys()];
  const isWhole = all.length === nRows && columns.length > nColumns;
  const search = element("input", { type: "search", placeholder: "Search", ariaLabel: "Search the table" });
  const status = element("span", { role: "status" });
  const extract = element("p", { className: "cut" }); // Unlike the tools, it is printed.
  let [by, direction] = [null, 0];

  const amount = (count) =>
    `${counted(count)}${count < nRows ? ` of ${counted(nRows)}` : ""} ${nRows === 1 ? "row" : "rows"}` +
    (columns.length > nColumns ? "" : `, and ${columns.length - 1} of ${counted(nColumns)} columns`);

  function chosen() {
    const wanted = folded(search.value.trim());
    const has = (row) => columns.some(({ cells }) => folded(cells[row]).includes(wanted));
    const rows = wanted ? all.filter(has) : all;
    return by ? sorted(rows, by, direction) : rows;
  }

  function heading(column) {
    const sort = button(column.header, () => {
      [by, direction] = [column, by === column ? -direction : column.isNumeric ? -1 : 1];
      show();
      head.querySelector("[aria-sort] button").focus();
    });
    const ariaSort = by !== column ? null : direction > 0 ? "ascending" : "descending";
    return element("th", { scope: "col", className: column.isNumeric ? "" : "text", ariaSort }, sort);
  }

  function show() {
    const [rows, faint] = [chosen(), columns.map((column) => new Set(column.faint))];
    const cell = (row) => ({ cells, isNumeric }, j) =>
      element(j ? "td" : "th", { className: !isNumeric ? "text" : faint[j].has(row) ? "faint" : "" }, cells[row]);
    head.replaceChildren(...columns.map(heading));
    body.replaceChildren(...rows.slice(0, MOST_ROWS).map((row) => element("tr", {}, ...columns.map(cell(row)))));
    const [shown, wanted] = [Math.min(rows.length, MOST_ROWS), search.value.trim()];
    const among = isWhole ? "" : `, among the ${counted(all.length)} that this file holds`;
    const first = shown < rows.length ? "the first " : "";
    const match = wanted ? `: ${first}those that match “${wanted}”${among}` : "";
    extract.textContent = shown < all.length ? `Showing ${wanted ? "" : first}${amount(shown)}${match}.` : "";
    status.textContent = "";
    if (cut && isWhole) cut.hidden = more.hidden = true;
  }

  const more = Object.assign(button("Show all", show), { hidden: !(cut && isWhole) });
  const part = isWhole ? "" : ` these ${counted(all.length)} rows`;
  const copy = copyButton(`Copy${part}`, () => {
    const rows = chosen();
    const said = `Copied ${amount(rows.length)}.`;
    return { "text/plain": delimited(columns, rows, "\t"), "text/html": markedUp(columns, rows), said };
  }, status);
  const download = button(`Download${part}`, () => {
    saveText(`${name}.csv`, "text/csv", "\ufeff", delimited(columns, chosen(), ","));
    status.textContent = `Saved ${amount(chosen().length)}, unrounded.`;
  });
  search.oninput = show;
  search.hidden = all.length < 10;
  head.replaceChildren(...columns.slice(0, head.children.length).map(heading));
  section.querySelector(".scroll").before(element("div", { className: "tools" }, search, more, copy, download, status), extract);
}

for (const entry of Object.entries(tables)) equip(...entry);
