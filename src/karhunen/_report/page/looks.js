// How each point looks under the chosen colours and shapes, and the legend that says so.

const data = json("map-data");
const [INK, SOFT] = ["#1d2329", "#59636e"];
const RING = { colour: INK, isHollow: true, name: "flagged" };
const BLANK = { colour: data.blank, marker: "X", name: "(missing)" };

const written = (value, digits) => String(Number(value.toPrecision(digits)));
const kindOf = (point) => data.kinds.findLast(({ start }) => start <= point);

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 0];
}

// Return the legend's entries, and a function that gives the key of each active row.
function colourScheme(colouring, place) {
  const { plain, scale } = data.palettes[place];
  if (!colouring) {
    const key = { colour: plain, name: "row" };
    return { entries: data.kinds.length ? [key] : [], keyOf: () => key };
  }
  const heading = { heading: colouring.name };
  if (colouring.codes) {
    const { codes, colours, byColour: { keys, places } } = colouring;
    keys.forEach((key, j) => (key.colour = colours[place][j] ?? data.blank));
    return { entries: [heading, ...keys], keyOf: (row) => keys[places[codes[row]]] };
  }
  const { values } = colouring;
  const [low, high] = extent(values);
  const shades = scale.map((colour) => ({ colour }));
  const shade = (value) => shades[Math.round(((value - low) / (high - low || 1)) * (scale.length - 1))];
  return {
    entries: [heading, { scale, ends: [low, high].map((end) => written(end, 6)) }, ...(values.includes(null) ? [BLANK] : [])],
    keyOf: (row) => (values[row] === null ? BLANK : shade(values[row])),
  };
}

// Return the legend's entries, and for each point its look and the keys by which it can be hidden.
function scheme(colouring, shaping, palette) {
  const { entries, keyOf } = colourScheme(colouring, palette);
  const shapes = shaping === colouring ? null : shaping?.byShape;
  for (const key of entries) key.isPatch = Boolean(shapes);
  if (shapes && !colouring) entries.length = 0;
  if (shapes) entries.push({ heading: shaping.name }, ...shapes.keys.map((key) => Object.assign(key, { colour: SOFT })));
  const others = [...data.kinds, ...(data.flagged.length ? [RING] : [])];
  if (others.length && (colouring || shapes)) entries.push({ heading: "" });
  const looks = data.labels.map((_, point) => {
    const key = kindOf(point) ?? keyOf(point);
    const shape = point < data.active && shapes ? shapes.keys[shapes.places[shaping.codes[point]]] : key;
    return { colour: key.colour, marker: shape.marker, keys: [key, shape] };
  });
  return { entries: [...entries, ...others], looks };
}

const SCALE_WIDTH = 132;
const swatchWidth = ({ scale }) => (scale ? SCALE_WIDTH : 14);

function drawSwatch(pen, entry, x, y) {
  const step = SCALE_WIDTH / entry.scale?.length;
  if (entry.scale) entry.scale.forEach((colour, j) => pen.box(x + j * step, y - 5, step + 0.5, 10, colour));
  else if (entry.isPatch) pen.box(x + 1, y - 4, 12, 8, entry.colour);
  else pen.mark(entry, x + 7, y, entry === RING ? 6 : 4.2);
}

function legend({ entries, hidden }, redraw) {
  const lines = [];
  for (const entry of entries) {
    if ("heading" in entry || !lines.length) lines.push(element("div", {}));
    if ("heading" in entry) {
      if (entry.heading) lines.at(-1).append(element("b", {}, entry.heading));
      continue;
    }
    const swatch = element("canvas", {});
    swatch.style.width = `${swatchWidth(entry)}px`;
    drawSwatch(canvasPen(swatch, swatchWidth(entry), 14, 3), entry, 0, 7);
    const toggle = button(entry.name, () => {
      if (!hidden.delete(entry)) hidden.add(entry);
      toggle.ariaPressed = !hidden.has(entry);
      redraw();
    });
    toggle.ariaPressed = !hidden.has(entry);
    toggle.prepend(swatch);
    lines.at(-1).append(entry.scale ? element("span", {}, entry.ends[0], swatch, entry.ends[1]) : toggle);
  }
  return lines;
}

// Draw the legend of a saved map, without what is hidden, and return its height.
function drawLegend(pen, { entries, hidden }, left, top, right) {
  const type = { size: 12 };
  let [x, y] = [left, top - 8];
  for (const entry of entries.filter((each) => !hidden.has(each))) {
    const [before, after] = entry.ends ?? ["", entry.name ?? entry.heading];
    const isHeading = "heading" in entry;
    const lead = before ? measured(before, type) + 5 : 0;
    const indent = isHeading ? 0 : lead + swatchWidth(entry) + 5;
    const width = indent + measured(after, type);
    if (isHeading || y < top || (x > left && x + width > right)) [x, y] = [left, y + 18];
    if (before) pen.text(before, x, y, type);
    if (!isHeading) drawSwatch(pen, entry, x + lead, y);
    if (after) pen.text(after, x + indent, y, { ...type, colour: isHeading ? SOFT : INK });
    x += width && width + 16;
  }
  return Math.max(y + 14 - top, 0);
}
