// What the reader can do with the map.

const part = (name) => document.getElementById(`map-${name}`);
const [canvas, tip, box] = ["canvas", "tip", "box"].map(part);
const HOVER_PIXELS = 14;
const DRAG_PIXELS = 8;
const LABELLED_ROWS = 60;
const view = { hidden: new Set(), zoom: null, found: null };
let drawn = null;
let dragStart = null;
const fingers = new Map();

function redraw() {
  view.hasLabels = part("labels").checked;
  part("reset").disabled = !view.zoom;
  tip.hidden = true;
  canvas.classList.toggle("zoomed", Boolean(view.zoom));
  if (canvas.clientWidth) drawn = draw(canvas, view);
  if (!drawn) return;
  const shown = drawn.points.filter(({ row }) => view.found?.has(row)).length;
  const [seen, unseen] = [shown, view.found?.size - shown].map((count) => count.toLocaleString("en"));
  const others = view.found?.size > shown ? `, and ${unseen} hidden or out of view` : "";
  part("found").textContent = view.found ? `${seen} found on the map${others}.` : "";
}

function chooseAxes() {
  [view.x, view.y] = ["x", "y"].map((name) => data.axes[part(name).selectedIndex]);
  view.zoom = null;
}

function chooseColouring() {
  view.colouring = data.colourings[part("colour").selectedIndex];
  const chosen = scheme(view.colouring);
  view.looks = chosen.looks;
  view.hidden.clear();
  part("legend").replaceChildren(...legend(view.colouring, chosen, view.hidden, redraw));
}

function find() {
  const folded = (text) => text.normalize().toLowerCase();
  const wanted = folded(part("find").value.trim());
  const rows = [...data.labels.keys()].filter((row) => folded(data.labels[row]).includes(wanted));
  view.found = wanted ? new Set(rows) : null;
}

function description(row) {
  const { x, y, colouring } = view;
  const lines = [data.labels[row]];
  if (row >= data.active) lines.push("Supplementary row");
  else if (colouring) {
    const value = colouring.values ? colouring.values[row] : colouring.levels[colouring.codes[row]];
    lines.push(`${colouring.name}: ${value ?? BLANK.name}`);
  }
  for (const { name, values, isOrder } of [x, y]) {
    lines.push(`${name}: ${isOrder ? values[row] : written(values[row], 4)}`);
  }
  return flagged.has(row) ? [...lines, "Flagged"] : lines;
}

function hover({ offsetX, offsetY }) {
  let [nearest, least] = [null, HOVER_PIXELS];
  for (const point of drawn.points) {
    const distance = Math.hypot(point.x - offsetX, point.y - offsetY);
    if (distance <= least) [nearest, least] = [point, distance];
  }
  describe(nearest);
}

function describe(nearest) {
  tip.hidden = !nearest;
  if (!nearest) return;
  tip.replaceChildren(...description(nearest.row).map((line) => element("div", line)));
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

// Magnify so that what lay under one pixel comes to lie under another; by default, the middle.
function magnify(factor, from, to) {
  const { left, right, top, bottom, across, up } = drawn.frame;
  const middle = [(left + right) / 2, (top + bottom) / 2];
  view.zoom = [[across, left, right], [up, bottom, top]].map(([axis, ...ends], j) =>
    ends.map((end) => axis.valueAt((from ?? middle)[j] + (end - (to ?? middle)[j]) / factor)));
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
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const [arrow, factor, point] = [ARROWS[event.key], FACTORS[event.key], currentPoint()];
  if (arrow && event.shiftKey) magnify(1, arrow.map((each) => 80 * each), [0, 0]);
  else if (arrow) step(arrow);
  else if (factor) magnify(factor, point && [point.x, point.y]);
  else if (event.key === "Escape") part("reset").click();
  else return;
  event.preventDefault();
  describe(currentPoint());
});

// Two fingers zoom. One moves a zoomed map, and otherwise scrolls the page.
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

for (const name of ["pointerup", "pointercancel"]) {
  canvas.addEventListener(name, ({ pointerId }) => fingers.delete(pointerId));
}
canvas.addEventListener("pointerdown", (event) => {
  hover(event);
  if (event.pointerType === "touch") fingers.set(event.pointerId, [event.offsetX, event.offsetY]);
  if (event.pointerType === "touch" || event.button) return;
  dragStart = [event.offsetX, event.offsetY];
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (fingers.has(event.pointerId)) return moveFinger(event);
  const area = dragged(event);
  box.hidden = !area;
  if (!area) return hover(event);
  const { left, right, top, bottom } = area;
  tip.hidden = true;
  for (const [name, pixels] of Object.entries({ left, top, width: right - left, height: bottom - top })) {
    box.style[name] = `${pixels}px`;
  }
});
canvas.addEventListener("pointerup", (event) => {
  const [area, { across, up }] = [dragged(event), drawn.frame];
  [dragStart, box.hidden] = [null, true];
  if (!area) return;
  view.zoom = [[area.left, area.right].map(across.valueAt), [area.bottom, area.top].map(up.valueAt)];
  redraw();
});
canvas.addEventListener("pointerleave", (event) => {
  if (event.pointerType !== "touch") tip.hidden = true;
});

for (const [name, event, act] of [
  ["x", "change", chooseAxes],
  ["y", "change", chooseAxes],
  ["reset", "click", chooseAxes],
  ["in", "click", () => magnify(2)],
  ["out", "click", () => magnify(0.5)],
  ["colour", "change", chooseColouring],
  ["find", "input", find],
  ["labels", "change", null],
]) {
  part(name).addEventListener(event, () => {
    act?.();
    redraw();
  });
}

for (const name of ["x", "y"]) part(name).append(...data.axes.map(({ title }) => new Option(title)));
part("y").selectedIndex = 1;
part("colour").append(...data.colourings.map(({ name }) => new Option(name)), new Option("None"));
part("colour").parentElement.hidden = !data.colourings.length;
part("labels").checked = data.labels.length <= LABELLED_ROWS;
[part("absent").hidden, part("figure").hidden] = [true, false];
chooseAxes();
chooseColouring();
redraw();
addEventListener("resize", redraw);
