// Which part of the map is in view. Each function returns a zoom: two ranges, or null for the whole.

const middleOf = ({ left, right, top, bottom }) => [(left + right) / 2, (top + bottom) / 2];
const placeOf = (row, { x, y }) => [x.values[row], y.values[row]];
const holds = (zoom, place) => place.every((value, j) => value >= zoom[j][0] && value <= zoom[j][1]);
const centredOn = (zoom, place) => zoom.map(([low, high], j) => [place[j] - (high - low) / 2, place[j] + (high - low) / 2]);
const rangesOf = ({ across, up }) => [across, up].map(({ low, high }) => [low, high]);

function shownPlaces(view) {
  const rows = [...view.looks.keys()].filter((row) => !view.looks[row].keys.some((key) => view.hidden.has(key)));
  return rows.map((row) => placeOf(row, view)).filter((place) => !place.includes(null));
}

// Magnify so that what lay under one pixel comes to lie under another.
function magnified({ left, right, top, bottom, across, up }, factor, from, to) {
  return [[across, left, right], [up, bottom, top]].map(([axis, ...ends], j) =>
    ends.map((end) => axis.valueAt(from[j] + (end - to[j]) / factor)));
}

// Keep a zoom from straying off the points. One that `needsPoint` moves to the nearest if it has none.
function settled(zoom, view, needsPoint) {
  const places = shownPlaces(view);
  if (!places.length) return null;
  const whole = [0, 1].map((j) => extent(places.map((place) => place[j])));
  const widths = zoom.map(([low, high]) => high - low);
  if (whole.every(([low, high], j) => widths[j] > 1.1 * (high - low))) return null;
  const middle = zoom.map(([low, high], j) => Math.min(Math.max((low + high) / 2, whole[j][0]), whole[j][1]));
  zoom = centredOn(zoom, middle);
  if (!needsPoint || places.some((place) => holds(zoom, place))) return zoom;
  const distance = (place) => Math.hypot(...place.map((value, j) => (value - middle[j]) / widths[j]));
  return centredOn(zoom, places.reduce((best, place) => (distance(place) < distance(best) ? place : best)));
}

// Bring some rows well into view, with as little change as will do.
function showing(rows, view, frame) {
  const places = rows.map((row) => placeOf(row, view)).filter((place) => !place.includes(null));
  if (!view.zoom || !places.length) return view.zoom;
  const inner = (zoom) => zoom.map(([low, high]) => [0.95 * low + 0.05 * high, 0.05 * low + 0.95 * high]);
  const middle = [0, 1].map((j) => extent(places.map((place) => place[j]))).map(([low, high]) => (low + high) / 2);
  const zooms = [rangesOf(frame), centredOn(rangesOf(frame), middle)];
  return zooms.find((zoom) => places.every((place) => holds(inner(zoom), place))) ?? null;
}

// Leave out of view any rows that were set aside so far off that they would squash the others.
function onActiveRows({ x, y }) {
  const ranges = (count) => [x, y].map(({ values }) => extent(values.slice(0, count).concat(values.slice(data.rows))));
  const [own, all] = [data.active, data.rows].map(ranges);
  const width = (each) => Math.max(...each.map(([low, high]) => high - low));
  if (y.isOrder || x.isOrder || !(width(all) > 2 * width(own))) return null;
  return own.map(([low, high]) => [low - 0.08 * (high - low), high + 0.08 * (high - low)]);
}
