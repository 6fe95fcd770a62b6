// Two pens with the same strokes: one paints on a canvas, and one writes SVG.

const FONT = "Helvetica, Arial, sans-serif";
// Matplotlib's markers, as stars: points, first angle in turns, outer radius and inner radius.
const MARKERS = {
  "^": [3, -1 / 4, 1.3, 0.65],
  v: [3, 1 / 4, 1.3, 0.65],
  "<": [3, 1 / 2, 1.3, 0.65],
  ">": [3, 0, 1.3, 0.65],
  s: [4, 1 / 8, 1.25, 0.88],
  D: [4, 0, 1.25, 0.88],
  P: [4, 0, 1.6, 0.6],
  X: [4, 1 / 8, 1.6, 0.6],
  p: [5, -1 / 4, 1.2, 0.97],
  "*": [5, -1 / 4, 1.8, 0.75],
};
const ruler = element("canvas", {}).getContext("2d");

function measured(words, { size }) {
  ruler.font = `${size}px ${FONT}`;
  return ruler.measureText(words).width;
}

// Return a marker's corners; none for a circle.
function corners(marker, x, y, radius) {
  const [points, first, ...radii] = MARKERS[marker] ?? [0];
  return Array.from({ length: 2 * points }, (_, corner) => {
    const [angle, reach] = [Math.PI * (2 * first + corner / points), radius * radii[corner % 2]];
    return [x + reach * Math.cos(angle), y + reach * Math.sin(angle)];
  });
}

function canvasPen(canvas, width, height, sharpness) {
  Object.assign(canvas, { width: width * sharpness, height: height * sharpness });
  const ink = canvas.getContext("2d");
  ink.scale(sharpness, sharpness);
  ink.lineJoin = "round";
  return {
    box(x, y, across, down, colour) {
      Object.assign(ink, { fillStyle: colour, globalAlpha: 1 }).fillRect(x, y, across, down);
    },
    line(from, to, colour) {
      Object.assign(ink, { strokeStyle: colour, globalAlpha: 1, lineWidth: 0.7 }).beginPath();
      for (const end of [from, to]) ink.lineTo(...end);
      ink.stroke();
    },
    mark({ colour, marker, isHollow, weight = 1 }, x, y, radius, opacity = 1) {
      ink.fillStyle = ink.strokeStyle = colour;
      [ink.globalAlpha, ink.lineWidth] = [opacity, weight];
      ink.beginPath();
      if (!MARKERS[marker]) ink.arc(x, y, radius, 0, 2 * Math.PI);
      for (const corner of corners(marker, x, y, radius)) ink.lineTo(...corner);
      if (isHollow) ink.stroke();
      else ink.fill();
    },
    text(words, x, y, { size, colour = INK, anchor = "start", isUpright = false, hasHalo = false }) {
      ink.save();
      ink.translate(x, y);
      if (isUpright) ink.rotate(-Math.PI / 2);
      Object.assign(ink, { font: `${size}px ${FONT}`, textAlign: anchor.replace("middle", "center") });
      Object.assign(ink, { fillStyle: colour, strokeStyle: "#ffffffd9", lineWidth: 3, globalAlpha: 1 });
      if (hasHalo) ink.strokeText(words, 0, 0.35 * size);
      ink.fillText(words, 0, 0.35 * size);
      ink.restore();
    },
  };
}

function svgPen(width, height) {
  const made = (tag, attributes, ...children) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) {
      node.setAttribute(name, typeof value === "number" ? Number(value.toFixed(2)) : value);
    }
    node.append(...children);
    return node;
  };
  const root = made("svg", { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT });
  const add = (...parts) => root.append(made(...parts));
  return {
    file: () => new XMLSerializer().serializeToString(root),
    box: (x, y, across, down, fill) => add("rect", { x, y, width: across, height: down, fill }),
    line: ([x1, y1], [x2, y2], stroke) => add("line", { x1, y1, x2, y2, stroke, "stroke-width": 0.7 }),
    mark({ colour, marker, isHollow, weight = 1 }, x, y, radius, opacity = 1) {
      const paint = isHollow ? { fill: "none", stroke: colour, "stroke-width": weight } : { fill: colour };
      const points = corners(marker, x, y, radius).flat().map((each) => each.toFixed(2)).join(" ");
      add(points ? "polygon" : "circle", { ...(points ? { points } : { cx: x, cy: y, r: radius }), ...paint, opacity });
    },
    text(words, x, y, { size, colour = INK, anchor = "start", isUpright = false }) {
      const turn = isUpright ? { transform: `rotate(-90 ${x} ${y})` } : {};
      add("text", { x, y: y + 0.35 * size, "font-size": size, fill: colour, "text-anchor": anchor, ...turn }, words);
    },
  };
}
