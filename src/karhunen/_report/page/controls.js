// What the reader can do with the map.

const part = (name) => document.getElementById(`map-${name}`);
const [canvas, tip, box] = ["canvas", "tip", "box"].map(part);
const HOVER_PIXELS = 14;
const DRAG_PIXELS = 8;
const LABELLED_ROWS = 60;
const view = { hidden: new Set(), zoom: null, found: null };
let drawn = null;
let dragStart = null;

function redraw() {
  view.hasLabels = part("labels").checked;
  part("reset").disabled = !view.zoom;
  tip.hidden = true;
  if (canvas.clientWidth) drawn = draw(canvas, view);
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
  part("found").textContent = wanted ? `${rows.length.toLocaleString("en")} found on the map.` : "";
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

canvas.addEventListener("pointerdown", (event) => {
  hover(event);
  if (event.pointerType === "touch" || event.button) return; // A finger scrolls the page.
  dragStart = [event.offsetX, event.offsetY];
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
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
