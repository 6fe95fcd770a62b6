// What the reader can do with the map.

const part = (name) => document.getElementById(`map-${name}`);
const [canvas, tip, box] = ["canvas", "tip", "box"].map(part);
const HOVER_PIXELS = 14;
const DRAG_PIXELS = 8;
const LABELLED_ROWS = 60;
const view = { hidden: new Set(), selected: new Set(), zoom: null, found: null };
let drawn = null;
let dragStart = null;
const fingers = new Map();

function redraw() {
  view.hasLabels = part("labels").checked;
  part("reset").disabled = !view.zoom;
  tip.hidden = true;
  canvas.classList.toggle("gripped", Boolean(view.zoom) || part("select").checked);
  canvas.classList.toggle("movable", Boolean(view.zoom) && !part("select").checked);
  const width = canvas.clientWidth;
  if (!width) return;
  const pen = canvasPen(canvas, width, mapHeight(width), Math.max(devicePixelRatio, 2)); // Enough for print.
  drawn = draw(pen, width, view);
  const current = currentPoint();
  if (current) pen.mark(RING, current.x, current.y, drawn.radius + 7);
  part("take").hidden = !view.found?.size;
  const shown = drawn.points.filter(({ row }) => view.found?.has(row)).length;
  const [seen, unseen] = [shown, view.found?.size - shown].map(counted);
  const others = view.found?.size > shown ? `, and ${unseen} hidden or out of view` : "";
  const isExtra = ({ row }) => row >= data.active && row < data.rows;
  const beyond = view.zoom ? data.rows - data.active - drawn.points.filter(isExtra).length : 0;
  const aside = beyond ? `${counted(beyond)} supplementary ${beyond > 1 ? "rows are" : "row is"} out of view.` : "";
  part("found").textContent = view.found ? `${seen} found on the map${others}.` : aside;
}

function chooseAxes() {
  [view.x, view.y] = ["x", "y"].map((name) => data.axes[part(name).selectedIndex]);
  view.zoom = canSetAside ? onActiveRows(view) : null;
  explain();
}

const explain = () => part("reasons").replaceChildren(...reasons(view, () => select([])));

// Select these rows alone or, with `adds`, as well. A row that is added again is let go.
function select(points, adds = false) {
  const rows = points.filter((point) => point < data.rows);
  if (!adds) view.selected.clear();
  if (rows.length > 1 || !view.selected.delete(rows[0])) rows.forEach((row) => view.selected.add(row));
  explain();
  redraw();
}

const isAdding = ({ shiftKey, ctrlKey, metaKey }) => shiftKey || ctrlKey || metaKey || part("select").checked;

function chooseLooks() {
  [view.colouring, view.shaping] = ["colour", "shape"].map((name) => data.colourings[part(name).value]);
  Object.assign(view, scheme(view.colouring, view.shaping, part("palette").selectedIndex));
  part("legend").replaceChildren(...legend(view, redraw));
}

function find() {
  const wanted = folded(part("find").value.trim());
  const rows = [...data.labels.keys()].filter((row) => folded(data.labels[row]).includes(wanted));
  const exact = rows.filter((row) => folded(data.labels[row]) === wanted);
  view.found = wanted ? new Set([...exact, ...rows]) : null;
  if (wanted) reveal(exact.length ? exact : rows);
}

// Bring rows into view, even if their groups were hidden.
function reveal(rows) {
  const keys = rows.flatMap((row) => view.looks[row].keys).filter((key) => view.hidden.delete(key));
  if (keys.length) part("legend").replaceChildren(...legend(view, redraw));
  view.zoom = showing(rows, view, drawn.frame);
}

// Follow a row's name from elsewhere on the page.
function goTo(label) {
  const row = data.labels.indexOf(label);
  [part("find").value, view.found] = ["", null];
  if (row >= 0) reveal([row]);
  select(row < 0 ? [] : [row]);
  if (!drawn.points.some((point) => point.row === row)) part("found").textContent = `${label} is not on this map.`;
  part("figure").querySelector(".stage").scrollIntoView({ block: "center" });
}

function description({ row, stack }) {
  const [lines, kind] = [[data.labels[row]], kindOf(row)?.name];
  if (kind) lines.push(kind[0].toUpperCase() + kind.slice(1));
  for (const { name, values, levels, codes } of kind ? [] : new Set([view.colouring, view.shaping].filter(Boolean))) {
    lines.push(`${name}: ${(values ? values[row] : levels[codes[row]]) ?? BLANK.name}`);
  }
  for (const { name, values, isOrder } of [view.x, view.y]) {
    if (!isOrder || row < data.rows) lines.push(`${name}: ${isOrder ? values[row] : written(values[row], 4)}`);
  }
  if (stack.length > 1) lines.push(`One of ${counted(stack.length)} rows at this place`);
  return flagged.has(row) ? [...lines, "Flagged"] : lines;
}

function pointAt({ offsetX, offsetY }) {
  let [nearest, least] = [null, HOVER_PIXELS];
  for (const point of drawn.points) {
    const distance = Math.hypot(point.x - offsetX, point.y - offsetY);
    if (distance < least) [nearest, least] = [point, distance];
  }
  return nearest;
}

function describe(nearest) {
  tip.hidden = !nearest;
  if (!nearest) return;
  tip.replaceChildren(...description(nearest).map((line) => element("div", {}, line)));
  const beside = (place, size, room) => `${place < room / 2 ? place + 10 : place - size - 10}px`;
  tip.style.left = beside(nearest.x, tip.offsetWidth, canvas.clientWidth);
  tip.style.top = beside(nearest.y, tip.offsetHeight, canvas.clientHeight);
}

// Return the box dragged so far, or null if it is too small to be meant.
function dragged({ offsetX, offsetY }) {
  if (!dragStart) return null;
  const [[left, right], [top, bottom]] = [offsetX, offsetY].map((end, j) => extent([dragStart[j], end]));
  return Math.min(right - left, bottom - top) < DRAG_PIXELS ? null : { left, right, top, bottom };
}

// Magnify so that what lay under one pixel comes to lie under another. By default that is the
// middle, to which any selected or found row comes.
function magnify(factor, from, to = middleOf(drawn.frame)) {
  const chosen = drawn.points.filter(({ row }) => view.selected.has(row) || view.found?.has(row));
  from ??= factor > 1 && chosen.length === 1 ? [chosen[0].x, chosen[0].y] : to;
  view.zoom = settled(magnified(drawn.frame, factor, from, to), view, factor > 1);
  redraw();
}

const currentPoint = () => drawn.points.find(({ row }) => row === view.current);

// Go to the nearest row in a direction, where a step aside counts double.
function step([dx, dy]) {
  const { left, right, top, bottom } = drawn.frame;
  const from = currentPoint();
  const { x, y } = from ?? { x: (left + right) / 2, y: (top + bottom) / 2 };
  let [next, least] = [from, Infinity];
  for (const point of drawn.points) {
    const [ahead, aside] = [(point.x - x) * dx + (point.y - y) * dy, (point.x - x) * dy - (point.y - y) * dx];
    const distance = Math.hypot(ahead, 2 * aside);
    const isWanted = (ahead > 0 || !from) && (!view.found || view.found.has(point.row));
    if (isWanted && distance < least) [next, least] = [point, distance];
  }
  view.current = next?.row;
  redraw();
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const FACTORS = { "+": 2, "=": 2, "-": 0.5 };
canvas.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !drawn) return;
  const [arrow, factor, point] = [ARROWS[event.key], FACTORS[event.key], currentPoint()];
  if (arrow && event.shiftKey) magnify(1, arrow.map((each) => 80 * each), [0, 0]);
  else if (arrow) step(arrow);
  else if (factor) magnify(factor, point && [point.x, point.y]);
  else if (point && ["Enter", " "].includes(event.key)) select([point.row], isAdding(event));
  else if (event.key === "Escape") part("reset").click();
  else return;
  event.preventDefault();
  describe(currentPoint());
});

// Two fingers zoom. One, or the mouse, moves a zoomed map; otherwise a finger scrolls the page.
function moveFinger({ pointerId, offsetX, offsetY }) {
  const grip = () => {
    const [a, b = a] = fingers.values();
    return { middle: [0, 1].map((j) => (a[j] + b[j]) / 2), span: Math.hypot(a[0] - b[0], a[1] - b[1]) || 1 };
  };
  const before = grip();
  fingers.set(pointerId, [offsetX, offsetY]);
  const after = grip();
  if (fingers.size > 1 || view.zoom) magnify(after.span / before.span, before.middle, after.middle);
}

canvas.addEventListener("pointerdown", (event) => {
  describe(pointAt(event));
  if (event.button) return;
  const isFinger = event.pointerType === "touch" && !part("select").checked;
  const isMoving = view.zoom && !isAdding(event) && !event.altKey;
  if (isFinger || isMoving) fingers.set(event.pointerId, [event.offsetX, event.offsetY]);
  if (!isFinger) canvas.setPointerCapture(event.pointerId);
  dragStart = fingers.size > 1 ? null : [event.offsetX, event.offsetY];
});
canvas.addEventListener("pointermove", (event) => {
  if (fingers.has(event.pointerId)) return moveFinger(event);
  const area = dragged(event);
  box.hidden = !area;
  if (!area) return describe(pointAt(event));
  const { left, right, top, bottom } = area;
  tip.hidden = true;
  for (const [name, pixels] of Object.entries({ left, top, width: right - left, height: bottom - top })) {
    box.style[name] = `${pixels}px`;
  }
});
canvas.addEventListener("pointerup", (event) => {
  const [area, { across, up }] = [!fingers.delete(event.pointerId) && dragged(event), drawn.frame];
  const isClick = dragStart && Math.hypot(event.offsetX - dragStart[0], event.offsetY - dragStart[1]) < DRAG_PIXELS;
  [dragStart, box.hidden] = [null, true];
  if (isClick) {
    const point = pointAt(event);
    if (point?.row < data.rows) select([point.row], isAdding(event));
    describe(point);
  } else if (area && isAdding(event)) {
    const inside = drawn.points.filter(({ x, y }) => x >= area.left && x <= area.right && y >= area.top && y <= area.bottom);
    select(inside.map(({ row }) => row).filter((row) => !view.selected.has(row)), true);
  } else if (area) {
    view.zoom = settled([[area.left, area.right].map(across.valueAt), [area.bottom, area.top].map(up.valueAt)], view, true);
    redraw();
  }
});
// A pinch on a touchpad comes as the wheel with Ctrl. The wheel alone scrolls the page.
canvas.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  const place = [event.offsetX, event.offsetY];
  magnify(2 ** Math.min(Math.max(-event.deltaY / 50, -0.5), 0.5), place, place);
}, { passive: false });
canvas.addEventListener("pointercancel", ({ pointerId }) => {
  fingers.delete(pointerId);
  [dragStart, box.hidden] = [null, true];
});
canvas.addEventListener("pointerleave", (event) => {
  if (event.pointerType !== "touch") tip.hidden = true;
});

for (const [name, event, act] of [
  ["x", "change", chooseAxes],
  ["y", "change", chooseAxes],
  ["reset", "click", () => (view.zoom = null)],
  ["in", "click", () => magnify(2)],
  ["out", "click", () => magnify(0.5)],
  ...["colour", "shape", "palette"].map((name) => [name, "change", chooseLooks]),
  ["take", "click", () => select([...view.found].filter((row) => !part("select").checked || !view.selected.has(row)), part("select").checked)],
  ["select", "change", null],
  ["find", "input", find],
  ["labels", "change", null],
]) {
  part(name).addEventListener(event, () => {
    act?.();
    redraw();
  });
}

part("svg").onclick = () => saveText("map.svg", "image/svg+xml", drawWhole(svgPen, canvas.clientWidth, view).file());
part("png").onclick = () => {
  const sheet = element("canvas", {});
  drawWhole((width, height) => canvasPen(sheet, width, height, PRINT_SCALE), canvas.clientWidth, view);
  save("map.png", sheet.toDataURL());
};

// A row's name in a table or a sentence leads to its place on the map.
for (const table of document.querySelectorAll(".of-rows")) {
  table.addEventListener("click", ({ target }) => target.matches("tbody th") && goTo(target.textContent));
}
const rowNames = new Set(data.labels.slice(0, data.rows));
const NAME = data.areNumbered ? /((?<=\brow )\d+|(?<=\brows? stands? out: [\d, and]*)\d+(?!\d*(?:,\d{3})* more))/ : /("[^"]*")/;
for (const item of document.querySelectorAll(":is(#findings, #attention, #further) li")) {
  item.replaceChildren(...item.textContent.split(NAME).map((piece, j) => {
    const label = data.areNumbered ? piece : piece.slice(1, -1);
    const onclick = (event) => {
      event.preventDefault();
      goTo(label);
    };
    return j % 2 && rowNames.has(label) ? element("a", { href: "#map", onclick }, piece) : piece;
  }));
}

["x", "y"].forEach((name, j) => {
  part(name).append(...data.axes.map(({ title }) => new Option(title)));
  part(name).selectedIndex = data.start[j];
});
for (const name of ["colour", "shape"]) {
  const options = data.colourings.flatMap((each, j) => (name === "colour" || each.codes ? [new Option(each.name, j)] : []));
  part(name).append(...options, new Option("None"));
  part(name).value = data.chosen[name] ?? "None";
  part(name).parentElement.hidden = !options.length;
}
part("palette").append(...data.palettes.map(({ name }) => new Option(name)));
part("palette").selectedIndex = data.chosen.palette;
// Beside named columns, rows that are only numbered are clutter.
part("labels").checked = data.rows <= LABELLED_ROWS && !(data.areNumbered && data.labels.length > data.rows);
[part("absent").hidden, part("figure").hidden] = [true, false];
chooseAxes();
chooseLooks();
redraw();
addEventListener("resize", redraw);
