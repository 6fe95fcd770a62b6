// The map, drawn with either pen.

const MARGIN = { left: 62, right: 10, top: 8, bottom: 46 };
const MOST_LABELS = 150;
const MOST_LABEL_TRIES = 2000;
const MOST_NAMED = 30;
const MOST_NAMED_COLUMNS = 60;
const CHOSEN = { colour: "#c2185b", isHollow: true, weight: 1.8 };
const MOST_BOLD_RINGS = 300;
const CROWD = 1500; // Among so many points, a label can hardly miss them all.
const flagged = new Set(data.flagged);

// Return the scale that takes a range of values to a stretch of pixels.
function scale(centre, perPixel, from, to) {
  const [middle, step] = [(from + to) / 2, perPixel * Math.sign(to - from)];
  const valueAt = (pixel) => centre + (pixel - middle) * step;
  const pixelOf = (value) => middle + (value - centre) / step;
  return { pixelOf, valueAt, perPixel, low: valueAt(from), high: valueAt(to) };
}

function frameOf(width, height, { x, y, zoom, hidden }) {
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const ranges = zoom ?? [x, y].map(({ values }) => extent(values.filter((_, point) => !hidden.has(kindOf(point)))));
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
  const [rule, type] = [(value) => (value ? "#eef0f3" : "#b9c0c8"), { size: 12, colour: SOFT }];
  const widest = Math.max(...ticks(across, x.isOrder).map((value) => measured(tickText(value), type)));
  for (const value of ticks(across, x.isOrder, Math.max(widest + 16, 60))) {
    pen.box(across.pixelOf(value) - 0.5, top, 1, bottom - top, rule(value));
    pen.text(tickText(value), across.pixelOf(value), bottom + 13, { ...type, anchor: "middle" });
  }
  for (const value of ticks(up, y.isOrder)) {
    pen.box(left, up.pixelOf(value) - 0.5, right - left, 1, rule(value));
    pen.text(tickText(value), left - 6, up.pixelOf(value), { ...type, anchor: "end" });
  }
  const box = [[left, top], [right, top], [right, bottom], [left, bottom]];
  box.forEach((corner, j) => pen.line(corner, box.at(j - 1), rule(0)));
  pen.text(x.title, (left + right) / 2, bottom + 35, { size: 13, anchor: "middle" });
  pen.text(y.title, 10, (top + bottom) / 2, { size: 13, anchor: "middle", isUpright: true });
}

// Each point knows of the others at its very place, such as rows that gave the same answers.
function visiblePoints(frame, { x, y, looks, hidden }) {
  const stacks = new Map();
  return looks.flatMap((look, row) => {
    if (x.values[row] === null || y.values[row] === null || look.keys.some((key) => hidden.has(key))) return [];
    const point = { row, look, x: frame.across.pixelOf(x.values[row]), y: frame.up.pixelOf(y.values[row]) };
    if (point.x < frame.left || point.x > frame.right || point.y < frame.top || point.y > frame.bottom) return [];
    const place = `${x.values[row]} ${y.values[row]} ${row < data.rows || row}`;
    point.stack = stacks.get(place) ?? [];
    stacks.set(place, point.stack);
    point.stack.push(row);
    return [point];
  });
}

// Label the points in turn. A wanted label that would cover another point, or be nearer to it, gets a
// line to its own, and is left out if that is no better. The first few, which were `asked` for, never are.
function drawLabels(pen, frame, asked, named, optional, points, gap) {
  const wanted = [...asked, ...named];
  const [type, done] = [{ size: 11.5, hasHalo: true }, new Set()];
  const columns = points.filter(({ row }) => row >= data.rows);
  const taken = columns.length > MOST_BOLD_RINGS ? [] : columns.map(({ x, y }) => [x - 4, y - 4, x + 4, y + 4]);
  const isOpen = (from, to) => [...Array(12).keys()].every((step) => {
    const [x, y] = from.map((start, j) => start + ((step + 1) / 12) * (to[j] - start));
    return Math.hypot(x - from[0], y - from[1]) < gap || isFree([x - 2, y - 2, x + 2, y + 2]);
  });
  const isFree = ([left, top, right, bottom]) =>
    left > frame.left && right < frame.right && top > frame.top && bottom < frame.bottom &&
    taken.every((box) => right < box[0] || left > box[2] || bottom < box[1] || top > box[3]);
  const isClear = ([left, top, right, bottom], reach, own, among = points) => among.every(({ x, y, stack }) =>
    stack === own || x < left - reach || x > right + reach || y < top - reach || y > bottom + reach);
  const inside = (x, y, width) => {
    const [left, top] = [Math.max(Math.min(x, frame.right - width), 0), Math.max(y, frame.top)];
    return [left, top, left + width, top + 12];
  };
  for (const [turn, { row, x, y, look, stack }] of [...wanted, ...optional].slice(0, MOST_LABEL_TRIES).entries()) {
    if (done.has(stack) || done.size >= MOST_LABELS) continue;
    const text = (data.short ?? data.labels)[row] + (stack.length > 1 ? ` +${counted(stack.length - 1)}` : "");
    const width = measured(text, type);
    const boxes = (reach, sides) => sides.map(([dx, dy]) => {
      const [left, top] = [x + dx * reach + ((dx - 1) * width) / 2, y + dy * reach + (dy - 1) * 6];
      return [left, top, left + width, top + 12];
    }).filter(isFree);
    const sides = [[1, 0], [-1, 0], [0, -1], [0, 1]];
    let box = boxes(gap, sides).find((each) => isClear(each, gap - 1, stack));
    if (!box && turn < wanted.length) {
      const end = (each) => [x, y].map((at, j) => Math.min(Math.max(at, each[j] - 1), each[j + 2] + 1));
      const further = [12, 24, 38, 60, 90]
        .flatMap((reach) => boxes(reach + gap / 2, [[1, -1], [-1, -1], [1, 1], [-1, 1], ...sides]))
        .filter((each) => row < data.rows || (isOpen([x, y], end(each)) && isClear(each, 12, stack, columns)));
      const isForced = turn < Math.min(asked.length, MOST_NAMED);
      box = further.find((each) => isClear(each, 3, stack));
      if (isForced || points.length > CROWD) box ??= further[0];
      if (isForced) box ??= inside(x + gap, y - gap - 12, width);
      if (box) {
        pen.line([x, y], end(box), SOFT);
        const [across, up] = [extent([x, end(box)[0]]), extent([y, end(box)[1]])];
        taken.push([across[0], up[0], across[1], up[1]]);
      }
    }
    if (!box) continue;
    pen.text(text, box[0], box[1] + 6, { ...type, colour: row >= data.rows ? look.colour : turn < asked.length ? INK : SOFT });
    taken.push(box);
    done.add(stack);
  }
}

const mapHeight = (width) => Math.round(Math.max(0.68 * width, 340));

// Draw the map, and return where everything went.
function draw(pen, width, view) {
  pen.box(0, 0, width, mapHeight(width), "#fff"); // Transparent pixels print with dark edges.
  const frame = frameOf(width, mapHeight(width), view);
  drawAxes(pen, frame, view);

  const points = visiblePoints(frame, view);
  const crowding = Math.max(Math.log10(points.length / 200), 0);
  const radius = Math.max(4 - 1.3 * crowding, 1.5);
  const among = (rows) => points.filter(({ row }) => rows?.has(row));
  const [found, selected, ringed] = [view.found, view.selected, view.hidden.has(RING) ? null : flagged].map(among);
  const columns = points.filter(({ row }) => row >= data.rows);
  const isBold = ringed.length <= MOST_BOLD_RINGS;
  const opacity = view.found ? 0.12 : Math.max(0.85 - 0.2 * crowding, 0.4);
  for (const { row, look, x, y } of points) {
    const standsOut = row >= data.rows && columns.length <= MOST_BOLD_RINGS;
    pen.mark(look, x, y, standsOut ? 4.5 : radius, standsOut && !view.found ? 1 : opacity);
  }
  const ring = { ...RING, weight: isBold ? 1 : 0.4 };
  for (const { x, y } of ringed) pen.mark(ring, x, y, radius + (isBold ? 4 : 1.5), isBold && !view.found ? 1 : opacity);
  for (const { look, x, y } of found) pen.mark(look, x, y, radius + 1.5);
  for (const { x, y } of selected) pen.mark(CHOSEN, x, y, radius + 2.5);

  const few = (some) => (some.length <= MOST_NAMED ? some : []);
  const named = columns.slice(0, Math.min(MOST_NAMED_COLUMNS, width / 15));
  const ranks = new Map([...(view.found ?? [])].map((row, rank) => [row, rank]));
  const asked = [...few(selected), ...found.sort((a, b) => ranks.get(a.row) - ranks.get(b.row)).slice(0, MOST_LABELS)];
  const optional = view.found ? [] : outermost(view.hasLabels ? points : columns, frame);
  drawLabels(pen, frame, asked, view.found ? [] : [...named, ...few(ringed)], optional, points, radius + 5);
  return { frame, points, radius };
}

function outermost(points, { across, up }) {
  const reach = ({ x, y }) => Math.hypot(x - across.pixelOf(0), y - up.pixelOf(0));
  return [...points].sort((a, b) => reach(b) - reach(a));
}

// Draw the map above its legend, with the pen that `penOf` makes for that size.
function drawWhole(penOf, width, view) {
  const withLegend = (pen) => drawLegend(pen, view, MARGIN.left, mapHeight(width), width - MARGIN.right);
  const height = mapHeight(width) + withLegend(svgPen(0, 0));
  const pen = penOf(width, height);
  pen.box(0, 0, width, height, "#fff");
  draw(pen, width, view);
  withLegend(pen);
  return pen;
}
