// A line chart. Its line scales with the page, while its markers and labels keep their size.

import { el } from "../shared/dom.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const TICK_COUNT = 4;

/**
 * Round values that span `low` to `high`.
 * @param {number} low
 * @param {number} high
 */
function computeTicks(low, high) {
  const roughStep = (high - low || Math.abs(high) || 1) / TICK_COUNT;
  const unit = 10 ** Math.floor(Math.log10(roughStep));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= roughStep);
  const first = Math.floor(low / step);
  const length = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/**
 * @param {number} value
 * @param {number[]} ticks
 */
const toPercent = (value, ticks) => (100 * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);

/**
 * @typedef {{x: number, y: number, label?: string, name?: string, isMarked?: boolean}} Point
 *   A point with a `label` gets a marker, which `isMarked` fills.
 * @param {{title: string, points: Point[], xLabel: string, xMax?: number, fromZero?: boolean}} options
 */
export function createLineChart({ title, points, xLabel, xMax = 0, fromZero = false }) {
  const values = points.map(({ y }) => y);
  const xTicks = computeTicks(0, Math.max(xMax, TICK_COUNT, ...points.map(({ x }) => x)));
  const yTicks = computeTicks(fromZero ? 0 : Math.min(...values), Math.max(...values));
  const formatLeft = (x) => `left: ${toPercent(x, xTicks)}%`;
  const formatBottom = (y) => `bottom: ${toPercent(y, yTicks)}%`;
  const line = document.createElementNS(SVG_NAMESPACE, "polyline");
  const vertices = points.map(({ x, y }) => [toPercent(x, xTicks), 100 - toPercent(y, yTicks)]);
  line.setAttribute("points", vertices.join(" "));
  const svg = document.createElementNS(SVG_NAMESPACE, "svg");
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.append(line);
  /** @param {Point} point */
  const createMarker = ({ x, y, label, name, isMarked }) => {
    const style = `${formatLeft(x)}; ${formatBottom(y)}`;
    const attributes = { class: "md-dot", title: name, "data-marked": isMarked, style };
    return el("span", attributes, el("b", {}, label));
  };
  const description = `${title}: from ${values[0]} to ${values.at(-1)}`;
  return el(
    "figure",
    { class: "md-chart" },
    el("figcaption", {}, title),
    el(
      "div",
      { class: "md-plot", role: "img", "aria-label": description },
      yTicks.map((y) => el("span", { class: "md-y", style: formatBottom(y) }, el("i", {}, y))),
      xTicks.map((x) => el("i", { class: "md-x", style: formatLeft(x) }, x.toLocaleString("en"))),
      svg,
      points.filter(({ label }) => label).map(createMarker),
    ),
    el("p", { class: "al-muted" }, xLabel),
  );
}
