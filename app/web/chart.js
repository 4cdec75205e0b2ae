// A time axis that squeezes long gaps, and step charts along it.
"use strict";

const MARGIN = { left: 48, right: 8, top: 24, bottom: 6 };
const [SECOND, MINUTE, HOUR, DAY] = [1e3, 6e4, 36e5, 864e5];

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}
const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const colour = (name) => `--colour: var(--${name})`;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const isoTime = (time) => new Date(time).toISOString().replace("T", " ").slice(0, -1);

// Gives each point its `left` and `right`, and returns the stretches that are drawn to scale.
function layOut(points, width) {
  const gaps = points.map((point, i) => (i ? Math.max(point.start - points[i - 1].end, 0) : 0));
  const busy = points.reduce((sum, point) => sum + point.end - point.start, 0);
  const usual = [...gaps].sort((a, b) => a - b)[Math.floor((gaps.length - 1) * 0.9)];
  const ordinary = busy + gaps.reduce((sum, gap) => sum + Math.min(gap, usual), 0);
  const longest = Math.max(usual, ordinary / 2);
  const drawn = gaps.map((gap) => (gap > longest ? Math.max(ordinary / 20, usual) : gap));
  const scale = (width - MARGIN.left - MARGIN.right) / drawn.reduce((a, b) => a + b, busy);

  const stretches = [];
  let x = MARGIN.left;
  points.forEach((point, i) => {
    point.left = x += drawn[i] * scale;
    point.right = x += (point.end - point.start) * scale;
    point.follows = i > 0 && gaps[i] === 0;
    if (i === 0 || gaps[i] > longest) stretches.push({ start: point.start, left: point.left });
    Object.assign(stretches.at(-1), { end: point.end, right: point.right });
  });
  return { points, width, scale, stretches };
}

function timeTicks({ stretches, scale, width }) {
  const steps = [1, 5, 10, 50, 100, 500, ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * SECOND, n * MINUTE]),
    ...[1, 3, 6, 12].map((n) => n * HOUR), ...[1, 2, 7, 14, 30, 91, 365, 3650].map((n) => n * DAY)];
  const room = 90;
  const step = Math.min(...steps.filter((each) => each * scale >= room), 36500 * DAY);
  const digits = step < SECOND ? 23 : step < MINUTE ? 19 : 16;

  const ticks = [];
  for (const stretch of stretches) {
    const first = Math.ceil(stretch.start / step) * step;
    for (let time = first > stretch.end ? stretch.start : first; time <= stretch.end; time += step) {
      const x = stretch.left + (time - stretch.start) * scale;
      if (!ticks.length || x - ticks.at(-1).x > room - 10) ticks.push({ x, text: isoTime(time) });
    }
  }
  return ticks.map(({ x, text }, i) => {
    const date = text.slice(0, 10);
    const isNewDay = i === 0 || !ticks[i - 1].text.startsWith(date);
    const lines = step >= DAY ? [date] : [text.slice(11, digits), isNewDay && date];
    const anchor = x > width - 40 ? "end" : "middle";
    return lines.map((line, row) => svg("text", { x, y: 12 + 14 * row, "text-anchor": anchor }, line));
  });
}

const timeAxis = (layout) => svg("svg", { height: 30 }, timeTicks(layout));

function valueTicks(highest) {
  const unit = 10 ** Math.floor(Math.log10(highest / 3));
  const step = unit * [1, 2, 5, 10].find((n) => n * unit * 4 >= highest);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, i) => i * step);
}

// A series is {name, field}; the fields with _low and _high after it, if any, are its range.
function seriesShapes(points, { name, field }, y) {
  const steps = points.map((p) => `${p.follows ? "L" : "M"}${p.left},${y(p[field])}H${p.right}`);
  const boxes = (top, bottom) =>
    points.map((p) => `M${p.left},${y(top(p))}H${p.right}V${y(bottom(p))}H${p.left}Z`).join("");
  const bound = (end) => (p) => p[field + end] ?? p[field];
  return svg("g", { style: colour(name), "data-series": name },
    svg("path", { class: "area", d: boxes(bound(""), () => 0) }),
    svg("path", { class: "band", d: boxes(bound("_high"), bound("_low")) }),
    svg("path", { class: "line", d: steps.join("") }));
}

function chart({ points, width, stretches }, series, height, marked = []) {
  const values = series.flatMap(({ field }) => points.map((p) => p[field + "_high"] ?? p[field]));
  const ticks = valueTicks(Math.max(...values, series[0].least));
  const inner = height - MARGIN.top - MARGIN.bottom;
  const y = (value) => MARGIN.top + inner * (1 - value / ticks.at(-1));
  const strip = (kind, left, right) =>
    svg("rect", { class: kind, x: left, width: right - left, y: MARGIN.top, height: inner });

  return svg("svg", { height, role: "img", "aria-label": series.map((each) => each.title).join(", ") },
    stretches.slice(1).map((stretch, i) => strip("gap", stretches[i].right, stretch.left)),
    points.filter((p) => p.links_down).map((p) => strip("outage", p.left, p.right)),
    ticks.map((value) => [
      svg("path", { class: "grid", d: `M${MARGIN.left},${y(value)}H${width - MARGIN.right}` }),
      svg("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, compact.format(value)),
    ]),
    series.map((each) => seriesShapes(points, each, y)),
    marked.map((p, i) =>
      svg("g", { class: "badge", transform: `translate(${(p.left + p.right) / 2},${y(p.flows_high) - 13})` },
        svg("circle", { r: 9 }), svg("text", { y: 4, "text-anchor": "middle" }, i + 1))),
    strip("cursor", 0, 0));
}
