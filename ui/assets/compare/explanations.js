// Renders the `Explanation` records of every system.

import { el } from "../shared/dom.js";
import { createImageView, drawOverlay, IN_PICTURE_THRESHOLD } from "../shared/overlay.js";

const NODE_SPACING = 26; // In pixels.
const ARC_HEIGHT = 56;
const ARC_HEIGHT_PER_WORD = 13;
const ANCHOR_WORD_COUNT = 6;

/**
 * @typedef {object} Explanation
 * @property {string} title
 * @property {string} kind
 * @property {number[][]} weights
 * @property {string[]} [rows]
 * @property {string[]} [columns]
 * @property {string} [note]
 */
/** @typedef {{imageUrl: string | null, inAspect: boolean[]}} Context `inAspect` is by column. */

/** @param {number[][]} weights */
const findPeak = (weights) => Math.max(...weights.map((row) => Math.max(...row.map(Math.abs)))) || 1;

/**
 * For each of `words`, a window of `text`, whether it overlaps `aspect`.
 * @param {string[]} words
 * @param {string} text
 * @param {{start: number, end: number}} [aspect]
 */
function findAspectWords(words, text, aspect) {
  if (!aspect) return [];
  const characters = Array.from(text);
  const [start, end] = [aspect.start, aspect.end].map(
    (offset) => characters.slice(0, offset).join("").length,
  );
  const anchor = words.slice(0, ANCHOR_WORD_COUNT).map((word) => word.replace(/[^\w\s]/gu, escapeCharacter));
  let position = Math.max(0, text.search(new RegExp(anchor.join("\\s*"), "u")));
  const overlaps = [];
  for (const word of words) {
    const index = text.indexOf(word, position);
    if (index < 0) return []; // The columns are labels, not the post's words.
    position = index + word.length;
    overlaps.push(index < end && start < position);
  }
  return overlaps;
}

/** @param {string} character */
const escapeCharacter = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;

/**
 * The attributes of an element that is shaded by `weight`, which its tooltip gives.
 * @param {number} weight
 * @param {number} peak
 */
function buildShading(weight, peak) {
  return {
    class: "compare-shaded",
    style: `--weight: ${(weight / peak).toFixed(3)}`,
    title: weight.toFixed(3),
  };
}

/**
 * @param {Explanation} explanation
 * @param {Context} context
 */
function renderWords({ weights, rows, columns }, { inAspect }) {
  return weights.map((row, rowIndex) => {
    const peak = findPeak([row]);
    const words = columns.flatMap((word, index) => [
      el("span", { ...buildShading(row[index], peak), "data-in-aspect": inAspect[index] }, word),
      " ",
    ]);
    const label = rows[rowIndex] && el("small", { class: "al-muted" }, rows[rowIndex]);
    return el("p", { class: "compare-words", dir: "auto" }, label, words);
  });
}

/** @param {Explanation} explanation */
function renderBars({ weights: [values], columns }) {
  const scale = Math.max(1, findPeak([values]));
  const cells = columns.flatMap((label, index) => {
    const width = (100 * Math.max(0, values[index])) / scale;
    return [
      el("bdi", {}, label),
      el("span", { class: "compare-track" }, el("i", { style: `width: ${width}%` })),
      el("span", { class: "al-muted" }, values[index].toFixed(2)),
    ];
  });
  return el("div", { class: "compare-bars" }, cells);
}

/**
 * @param {Explanation} explanation
 * @param {Context} context
 */
function renderMatrix({ weights, rows, columns }, { inAspect }) {
  const peak = findPeak(weights);
  const headings = columns.map((label, index) =>
    el("th", { scope: "col", "data-in-aspect": inAspect[index] }, el("span", {}, label)),
  );
  const tableRows = weights.map((row, index) => {
    const cells = row.map((weight) => el("td", buildShading(weight, peak)));
    return el("tr", {}, el("th", { scope: "row" }, rows[index]), cells);
  });
  const table = el("table", { class: "compare-matrix" }, el("tr", {}, el("td"), headings), tableRows);
  return el("div", { class: "compare-scroll", tabindex: 0 }, table);
}

/**
 * @param {string} tag
 * @param {Record<string, any>} attributes
 * @param {...(Node | string)} children
 */
function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * @param {Explanation} explanation
 * @param {Context} context
 */
function renderGraph({ weights, columns }, { inAspect }) {
  const getX = (/** @type {number} */ index) => (index + 0.5) * NODE_SPACING;
  const edges = weights
    .flatMap((row, from) => row.map((weight, to) => ({ from, to, weight: (weight + weights[to][from]) / 2 })))
    .filter(({ from, to, weight }) => from < to && weight > 0);
  const peak = findPeak([[0, ...edges.map((edge) => edge.weight)]]);
  const arcs = edges.map(({ from, to, weight }) => {
    const controlY = ARC_HEIGHT - 2 * Math.min(ARC_HEIGHT - 4, ARC_HEIGHT_PER_WORD * (to - from));
    const d = `M${getX(from)} ${ARC_HEIGHT}Q${(getX(from) + getX(to)) / 2} ${controlY} ${getX(to)} ${ARC_HEIGHT}`;
    const strength = (weight / peak) ** 2;
    const style = { "stroke-width": 0.5 + 2 * strength, opacity: 0.2 + 0.8 * strength };
    return createSvgElement("path", { d, ...style }, createSvgElement("title", {}, weight.toFixed(3)));
  });
  const labels = columns.map((word, index) => {
    const transform = `translate(${getX(index) - 4} ${ARC_HEIGHT + 6}) rotate(90)`;
    return createSvgElement("text", { transform, ...(inAspect[index] && { "data-in-aspect": "" }) }, word);
  });
  const longestEdge = Math.max(0, ...edges.map((edge) => edge.to - edge.from));
  const top = Math.max(0, ARC_HEIGHT - 4 - ARC_HEIGHT_PER_WORD * longestEdge);
  const width = columns.length * NODE_SPACING;
  const height = ARC_HEIGHT - top + 10 + 6.2 * Math.min(14, Math.max(...columns.map((word) => word.length)));
  const size = { width, height, viewBox: `0 ${top} ${width} ${height}` };
  const graph = createSvgElement("svg", { class: "compare-graph", ...size }, ...arcs, ...labels);
  return el("div", { class: "compare-scroll", tabindex: 0 }, graph);
}

/**
 * The weights sum to the attention on the image. If that is low, the map is noise and is omitted.
 * @param {Explanation} explanation
 * @param {Context} context
 */
function renderRegions({ weights }, { imageUrl }) {
  const total = weights.flat().reduce((sum, weight) => sum + weight);
  if (!imageUrl || total < IN_PICTURE_THRESHOLD) return el("p", {}, "Not found in the picture.");
  const view = createImageView();
  view.setImage(imageUrl);
  drawOverlay(view.canvas, weights);
  return view.frame;
}

const RENDERERS = {
  words: renderWords,
  bars: renderBars,
  matrix: renderMatrix,
  graph: renderGraph,
  regions: renderRegions,
};

/**
 * @param {Explanation} explanation
 * @param {string} text The post's text.
 * @param {{start: number, end: number} | undefined} aspect
 * @param {string | null} imageUrl
 */
export function renderExplanation(explanation, text, aspect, imageUrl) {
  const { title, kind, note, columns = [] } = explanation;
  const context = { imageUrl, inAspect: findAspectWords(columns, text, aspect) };
  return el(
    "figure",
    { class: "compare-explanation", "data-kind": kind },
    el("figcaption", {}, title),
    RENDERERS[kind]({ rows: [], ...explanation, columns }, context),
    note && el("p", { class: "al-muted" }, note),
  );
}

/**
 * Center the selected aspect in each scrolling part of `root`, which must be in the document.
 * @param {HTMLElement} root
 */
export function scrollAspectIntoView(root) {
  for (const container of root.querySelectorAll(".compare-scroll, .compare-words, .al-text")) {
    const target = container.querySelector("[data-in-aspect], .al-selected")?.getBoundingClientRect();
    if (!target) continue;
    const { left, top, width, height } = container.getBoundingClientRect();
    container.scrollBy(target.left - left - width / 2, target.top - top - height / 2);
  }
}
