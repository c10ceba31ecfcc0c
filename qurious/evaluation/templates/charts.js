const [WIDTH, HEIGHT, LEFT, BOTTOM] = [360, 200, 44, 22];
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function short(value, digits = 4) {
  if (value !== 0 && Math.abs(value) < 0.01) return Number(value.toPrecision(3)).toExponential();
  return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: digits });
}

// Round ticks that enclose the values, and the map from a value to a coordinate.
function axis(values, from, to) {
  let [low, high] = values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);
  if (high - low <= 1e-6 * Math.abs(high)) [low, high] = [Math.min(0, low), Math.max(0, high) || 1];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = unit * [1, 2, 5, 10].find((times) => (high - low) / (times * unit) <= 5.001);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step - 1e-9)];
  return {
    ticks: Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step),
    at: (value) => from + (to - from) * (value / step - first) / (last - first),
  };
}

function chart({ title, curves }) {
  const x = axis([0, ...curves.flatMap((curve) => curve.steps)], LEFT, WIDTH - 8);
  const y = axis(curves.flatMap((curve) => curve.values), HEIGHT - BOTTOM, 6);
  const cursor = shape("line", { class: "cursor", y1: 6, y2: HEIGHT - BOTTOM, visibility: "hidden" });
  const draw = ({ run, steps, values }) => {
    const points = steps.map((step, index) => [x.at(step), y.at(values[index])]);
    const dots = points.length > 30 ? [] : points.map(([cx, cy]) => shape("circle", { cx, cy, r: 2.5 }));
    return shape("g", { class: `run${run % 8}` }, shape("polyline", { points: points.join(" ") }), dots);
  };
  const plot = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title} by step` },
    y.ticks.map((tick) => shape("line", { x1: LEFT, x2: WIDTH - 8, y1: y.at(tick), y2: y.at(tick) })),
    y.ticks.map((tick) => shape("text", { x: LEFT - 6, y: y.at(tick) + 4, "text-anchor": "end" }, short(tick))),
    x.ticks.map((tick) => shape("text", { x: x.at(tick), y: HEIGHT - 5, "text-anchor": "middle" }, short(tick))),
    curves.map(draw), cursor);

  // The legend shows each run's point nearest to the pointer, or else its last.
  const legend = element("figcaption", { class: "note" });
  const readOut = (place) => legend.replaceChildren(...curves.map(({ run, steps, values }) => {
    const gaps = steps.map((step) => Math.abs(x.at(step) - place));
    const index = gaps.lastIndexOf(Math.min(...gaps));
    return element("div", {}, element("i", { class: `swatch run${run % 8}` }), data.names[run],
      element("span", {}, element("b", {}, short(values[index])), ` at step ${number(steps[index])}`));
  }));
  plot.onpointermove = (event) => {
    const box = plot.getBoundingClientRect();
    const place = Math.max(LEFT, (event.clientX - box.left) * WIDTH / box.width);
    fill(cursor, { x1: place, x2: place, visibility: "visible" }, []);
    readOut(place);
  };
  plot.onpointerleave = () => { cursor.setAttribute("visibility", "hidden"); readOut(WIDTH); };
  readOut(WIDTH);
  return element("figure", { class: "card" }, element("h3", {}, title), plot, legend);
}

document.getElementById("charts").append(...data.charts.map(chart));
