// The map on its canvas.

const FONT = getComputedStyle(document.documentElement).getPropertyValue("--sans");
const MARGIN = { left: 62, right: 10, top: 8, bottom: 46 };
const MOST_LABELS = 150;
const MOST_LABEL_TRIES = 2000;
const MOST_NAMED_RINGS = 30;
const MOST_BOLD_RINGS = 300;
const flagged = new Set(data.flagged);

// Return the scale that takes a range of values to a stretch of pixels.
function scale(centre, perPixel, from, to) {
  const [middle, step] = [(from + to) / 2, perPixel * Math.sign(to - from)];
  const valueAt = (pixel) => centre + (pixel - middle) * step;
  const pixelOf = (value) => middle + (value - centre) / step;
  return { pixelOf, valueAt, perPixel, low: valueAt(from), high: valueAt(to) };
}

function frameOf(width, height, { x, y, zoom }) {
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const ranges = zoom ?? [extent(x.values), extent(y.values)];
  const padding = zoom ? 1 : 1.12;
  let steps = [right - left, bottom - top].map(
    (pixels, j) => (padding * (ranges[j][1] - ranges[j][0])) / pixels);
  // A unit is as long on one component as on the other, so distances are true.
  if (!x.isOrder && !y.isOrder) steps = steps.map(() => Math.max(...steps));
  const [across, up] = [[left, right], [bottom, top]].map(
    (ends, j) => scale((ranges[j][0] + ranges[j][1]) / 2, steps[j] || 0.01, ...ends));
  return { left, right, top, bottom, across, up };
}

function ticks({ low, high, perPixel }, isWhole, apart = 60) {
  const least = Math.max(apart * perPixel, isWhole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, j) => (first + j) * step);
}

function tickText(value) {
  const rounded = Number(value.toPrecision(10));
  const isPlain = !rounded || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e5);
  return (isPlain ? String(rounded) : rounded.toExponential().replace("+", "")).replace("-", "−");
}

function drawAxes(pen, { left, right, top, bottom, across, up }, { x, y }) {
  const rule = (value, ...box) => {
    pen.fillStyle = value ? "#eef0f3" : "#b9c0c8";
    pen.fillRect(...box);
    pen.fillStyle = "#59636e";
  };
  pen.font = `12px ${FONT}`;
  pen.textBaseline = "middle";
  pen.textAlign = "center";
  const widest = Math.max(...ticks(across, x.isOrder).map((value) => pen.measureText(tickText(value)).width));
  for (const value of ticks(across, x.isOrder, Math.max(widest + 16, 60))) {
    rule(value, across.pixelOf(value) - 0.5, top, 1, bottom - top);
    pen.fillText(tickText(value), across.pixelOf(value), bottom + 13);
  }
  pen.textAlign = "right";
  for (const value of ticks(up, y.isOrder)) {
    rule(value, left, up.pixelOf(value) - 0.5, right - left, 1);
    pen.fillText(tickText(value), left - 6, up.pixelOf(value));
  }
  pen.strokeStyle = "#b9c0c8";
  pen.strokeRect(left, top, right - left, bottom - top);
  pen.font = `13px ${FONT}`;
  pen.fillStyle = INK;
  pen.textAlign = "center";
  pen.fillText(x.title, (left + right) / 2, bottom + 35);
  pen.save();
  pen.rotate(-Math.PI / 2);
  pen.fillText(y.title, -(top + bottom) / 2, 10);
  pen.restore();
}

function visiblePoints(frame, { x, y, looks, hidden }) {
  return data.labels.flatMap((_, row) => {
    const look = looks[row] ?? SUPPLEMENTARY;
    if (x.values[row] === null || y.values[row] === null || hidden.has(look)) return [];
    const point = { row, look, x: frame.across.pixelOf(x.values[row]), y: frame.up.pixelOf(y.values[row]) };
    const isInside =
      point.x >= frame.left && point.x <= frame.right && point.y >= frame.top && point.y <= frame.bottom;
    return isInside ? [point] : [];
  });
}

// Label the points in turn, each on the first of its sides that is free.
function drawLabels(pen, frame, points, obstacles, gap) {
  const taken = obstacles.map(({ x, y }) => [x - 3, y - 3, x + 3, y + 3]);
  const isFree = ([left, top, right, bottom]) =>
    left > frame.left && right < frame.right && top > frame.top && bottom < frame.bottom &&
    taken.every((box) => right < box[0] || left > box[2] || bottom < box[1] || top > box[3]);
  Object.assign(pen, { font: `11.5px ${FONT}`, textAlign: "left", lineWidth: 3, lineJoin: "round" });
  Object.assign(pen, { fillStyle: INK, strokeStyle: "#ffffffd9" });
  for (const { row, x, y } of points.slice(0, MOST_LABEL_TRIES)) {
    const text = (data.short ?? data.labels)[row];
    const { width } = pen.measureText(text);
    const box = [[gap, 0], [-gap - width, 0], [-width / 2, -gap - 5], [-width / 2, gap + 6]]
      .map(([dx, dy]) => [x + dx, y + dy - 6, x + dx + width, y + dy + 6])
      .find(isFree);
    if (!box) continue;
    pen.strokeText(text, box[0], box[1] + 6);
    pen.fillText(text, box[0], box[1] + 6);
    if (taken.push(box) >= obstacles.length + MOST_LABELS) return;
  }
}

// Draw the map, and return where everything went.
function draw(canvas, view) {
  const width = canvas.clientWidth;
  const height = Math.round(Math.max(0.68 * width, 320));
  const sharpness = Math.max(devicePixelRatio, 2); // Enough for print.
  Object.assign(canvas, { width: width * sharpness, height: height * sharpness });
  const pen = canvas.getContext("2d");
  pen.scale(sharpness, sharpness);
  pen.fillStyle = "#fff"; // Transparent pixels print with dark edges.
  pen.fillRect(0, 0, width, height);
  const frame = frameOf(width, height, view);
  drawAxes(pen, frame, view);

  const points = visiblePoints(frame, view);
  const crowding = Math.max(Math.log10(points.length / 200), 0);
  const radius = Math.max(4 - 1.3 * crowding, 1.5);
  const found = points.filter(({ row }) => view.found?.has(row));
  const ringed = view.hidden.has(RING) ? [] : points.filter(({ row }) => flagged.has(row));
  const isBold = ringed.length <= MOST_BOLD_RINGS;
  pen.globalAlpha = view.found ? 0.12 : Math.max(0.85 - 0.2 * crowding, 0.4);
  pen.lineWidth = 1.4;
  for (const { look, x, y } of points) mark(pen, look, x, y, radius);
  pen.lineWidth = isBold ? 1 : 0.4;
  if (isBold && !view.found) pen.globalAlpha = 1;
  for (const { x, y } of ringed) mark(pen, RING, x, y, radius + (isBold ? 4 : 1.5));
  pen.globalAlpha = pen.lineWidth = 1;
  for (const { look, x, y } of found) mark(pen, look, x, y, radius + 1.5);

  const named = view.found ? found : ringed.length <= MOST_NAMED_RINGS ? ringed : [];
  if (view.hasLabels && !view.found) {
    const queue = [...named, ...outermost(points, named, frame)];
    const unhindered = points.length > MOST_LABEL_TRIES;
    drawLabels(pen, frame, queue, unhindered ? [] : points, radius + 5);
  } else drawLabels(pen, frame, named, [], radius + 6);
  const current = points.find(({ row }) => row === view.current);
  if (current) mark(pen, RING, current.x, current.y, radius + 7);
  return { frame, points };
}

function outermost(points, skipped, { across, up }) {
  const reach = ({ x, y }) => Math.hypot(x - across.pixelOf(0), y - up.pixelOf(0));
  return points.filter((point) => !skipped.includes(point)).sort((a, b) => reach(b) - reach(a));
}
