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
  const [image, name] = [figure.querySelector("img"), figure.id.replace("figure-", "")];
  const isDrawing = image.src.startsWith("data:image/svg");
  const buttons = [button("Save as PNG", () => save(`${name}.png`, isDrawing ? asPng(image) : image.src))];
  if (isDrawing) buttons.unshift(button("Save as SVG", () => save(`${name}.svg`, image.src)));
  figure.append(element("div", { className: "tools" }, ...buttons));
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

function equip(name, { columns, isWhole }) {
  const section = document.getElementById(`table-${name}`);
  const [head, body, cut] = ["thead tr", "tbody", ".cut"].map((part) => section.querySelector(part));
  const all = [...columns[0].cells.keys()];
  const search = element("input", { type: "search", placeholder: "Search", ariaLabel: "Search the table" });
  const status = element("span", { role: "status" });
  let [by, direction] = [null, 0];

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
    const shown = Math.min(rows.length, MOST_ROWS);
    status.textContent = shown < all.length ? `${counted(shown)} of ${counted(all.length)} rows` : "";
    if (cut && isWhole) cut.hidden = more.hidden = true;
  }

  const more = Object.assign(button("Show all", show), { hidden: !(cut && isWhole) });
  const copy = copyButton("Copy", () => delimited(columns, chosen(), "\t"), status);
  const download = button("Download", () =>
    saveText(`${name}.csv`, "text/csv", "\ufeff", delimited(columns, chosen(), ",")));
  search.oninput = show;
  search.hidden = all.length < 10;
  head.replaceChildren(...columns.slice(0, head.children.length).map(heading));
  section.querySelector(".scroll").before(element("div", { className: "tools" }, search, more, copy, download, status));
}

for (const entry of Object.entries(tables)) equip(...entry);
