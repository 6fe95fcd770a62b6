// How each point looks under a colouring, and the legend that says so.

const data = JSON.parse(document.getElementById("map-data").textContent);
const INK = "#1d2329";
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
// Matplotlib's markers, as stars: points, first angle in turns, outer radius and inner radius.
const MARKERS = {
  "^": [3, -1 / 4, 1.3, 0.65],
  v: [3, 1 / 4, 1.3, 0.65],
  s: [4, 1 / 8, 1.25, 0.88],
  D: [4, 0, 1.25, 0.88],
  P: [4, 0, 1.6, 0.6],
  X: [4, 1 / 8, 1.6, 0.6],
  "*": [5, -1 / 4, 1.8, 0.75],
};
const RING = { colour: INK, isHollow: true };
const SUPPLEMENTARY = { colour: data.colours.supplementary, marker: "*" };
const BLANK = { colour: data.colours.blank, marker: "X", name: "(missing)" };

const written = (value, digits) => String(Number(value.toPrecision(digits)));

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 0];
}

function gradient(share) {
  const place = share * (VIRIDIS.length - 1);
  const step = Math.min(Math.floor(place), VIRIDIS.length - 2);
  const [from, to] = VIRIDIS.slice(step);
  return `rgb(${from.map((part, j) => Math.round(part + (to[j] - part) * (place - step)))})`;
}

function mark(pen, look, x, y, radius) {
  const [points, first, ...radii] = MARKERS[look.marker] ?? [0];
  pen.beginPath();
  if (!points) pen.arc(x, y, radius, 0, 2 * Math.PI);
  for (let corner = 0; corner < 2 * points; corner++) {
    const [angle, reach] = [Math.PI * (2 * first + corner / points), radius * radii[corner % 2]];
    pen.lineTo(x + reach * Math.cos(angle), y + reach * Math.sin(angle));
  }
  pen.closePath();
  pen.fillStyle = pen.strokeStyle = look.colour;
  if (look.isHollow) pen.stroke();
  else pen.fill();
}

// Return each active row's look, the looks that the legend lists, and any range of values.
function scheme(colouring) {
  if (!colouring) return { looks: Array(data.active).fill({ colour: data.colours.plain }), keys: [] };
  const { keys, places, values } = colouring;
  if (keys) return { looks: places.map((place) => keys[place]), keys };
  const [low, high] = extent(values);
  const looks = values.map((value) =>
    value === null ? BLANK : { colour: gradient((value - low) / (high - low || 1)) });
  return { looks, keys: looks.includes(BLANK) ? [BLANK] : [], range: [low, high] };
}

function swatch(width, paint) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 3 * width, height: 42 });
  canvas.style.width = `${width}px`;
  const pen = canvas.getContext("2d");
  pen.scale(3, 3);
  paint(pen);
  return canvas;
}

// Strings given to append become text nodes, so a label is never read as markup.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function legend(colouring, { keys, range }, hidden, redraw) {
  const items = colouring ? [element("b", colouring.name)] : [];
  if (range) {
    const bar = swatch(140, (pen) => {
      for (let x = 0; x < 140; x++) {
        pen.fillStyle = gradient(x / 139);
        pen.fillRect(x, 2, 1, 10);
      }
    });
    items.push(element("span", written(range[0], 6), bar, written(range[1], 6)));
  }
  const entries = keys.map((look) => [look, look.name]);
  if (data.labels.length > data.active) entries.push([SUPPLEMENTARY, "supplementary row"]);
  if (data.flagged.length) entries.push([RING, "flagged"]);
  for (const [look, name] of entries) {
    const key = swatch(14, (pen) => mark(pen, look, 7, 7, look === RING ? 6 : 4.2));
    const button = element("button", key, name);
    button.setAttribute("aria-pressed", !hidden.has(look));
    button.addEventListener("click", () => {
      if (!hidden.delete(look)) hidden.add(look);
      button.setAttribute("aria-pressed", !hidden.has(look));
      redraw();
    });
    items.push(button);
  }
  return items;
}
