// The old and the new model on the test posts: scores, confusion matrices and changed posts.

import { formatCount } from "../shared/controls.js";
import { el, POLARITIES, SIGNS } from "../shared/dom.js";
import { highlightSpans } from "../shared/highlight.js";

const METRICS = {
  pair_f1: ["Pair F1", "Span and polarity both correct"],
  triplet_f1: ["Triplet F1", "Aspect, opinion and polarity all correct"],
  category_accuracy: ["Category accuracy", "Category correct, given the span"],
  aspect_f1: ["Aspect F1", "Span correct"],
  accuracy: ["Accuracy", "Polarity correct, given the span"],
  macro_f1: ["Macro-F1", "The same, with equal weight for each polarity that occurs"],
};

/** @param {...string} names */
const createHeaderRow = (...names) =>
  el(
    "tr",
    {},
    names.map((name) => el("th", { scope: "col" }, name)),
  );

/** @param {number} gain */
const getGainPolarity = (gain) => (gain > 0 ? "positive" : gain < 0 ? "negative" : null);

/** @param {number} gain */
const formatGain = (gain) => `${SIGNS[getGainPolarity(gain)] ?? ""}${Math.abs(gain).toFixed(1)}`;

function createScoreTable({ scores: [oldScores, newScores], intervals }) {
  const rows = Object.entries(METRICS)
    .filter(([key]) => key in oldScores && key in newScores)
    .map(([key, [name, definition]]) => {
      const gain = newScores[key] - oldScores[key];
      return el(
        "tr",
        { "data-metric": key },
        el("th", { scope: "row", title: definition }, name),
        el("td", {}, oldScores[key].toFixed(1)),
        el("td", {}, newScores[key].toFixed(1)),
        el("td", { class: "md-gain", "data-polarity": getGainPolarity(gain) }, formatGain(gain)),
        el("td", {}, intervals[key]?.map(formatGain).join(" to ")),
      );
    });
  const header = createHeaderRow("", "Old", "New", "Change", "95% interval");
  return el("div", { class: "md-scores" }, el("table", { class: "md-table" }, header, rows));
}

/**
 * @param {number[][]} matrix Rows are gold polarities, and columns predicted ones.
 * @param {string} modelName
 */
function createConfusionTable(matrix, modelName) {
  const rows = matrix.map((counts, rowIndex) => {
    const total = counts.reduce((sum, count) => sum + count) || 1;
    const cells = counts.map((count, columnIndex) => {
      const polarity = columnIndex === rowIndex ? "positive" : "negative";
      const style = `--intensity: ${(45 * count) / total}%`;
      return el("td", { "data-polarity": polarity, style }, count);
    });
    return el("tr", {}, el("th", { scope: "row" }, POLARITIES[rowIndex]), cells);
  });
  return el(
    "table",
    { class: "md-table md-matrix" },
    el("caption", {}, `What the ${modelName} model says`),
    createHeaderRow("Label", ...POLARITIES),
    rows,
  );
}

/**
 * The opinions, categories and implicit aspects among `spans`, as one line.
 * @param {string} text
 * @param {any[]} spans
 */
function formatDetails(text, spans) {
  const codePoints = [...text];
  const getText = ({ start, end }) => codePoints.slice(start, end).join("");
  const formatOpinion = (span) => `${SIGNS[span.polarity] ?? ""} ${getText(span)}`.trim();
  const details = spans.map((span) => {
    if (span.implicit) return `implicit: ${formatOpinion(span)}`;
    const values = (span.opinions ?? []).map(formatOpinion);
    if (span.category) values.push(`[${span.category}]`);
    return values.length > 0 && `${getText(span)}: ${values.join(", ")}`;
  });
  return details.filter(Boolean).join(" · ");
}

function createChangedPost(change) {
  const createEntry = (name, spans) => {
    const highlighted = el("div");
    const aspects = spans.filter((span) => !span.implicit);
    highlightSpans(
      highlighted,
      change.text,
      aspects.map(({ start, end, polarity }) => ({ start, end, polarity })),
    );
    const details = el("p", { class: "al-muted" }, formatDetails(change.text, spans));
    return [el("dt", {}, name), el("dd", {}, highlighted, details)];
  };
  return el(
    "dl",
    { class: "md-change" },
    createEntry("Label", change.label),
    createEntry("Old", change.old),
    createEntry("New", change.new),
  );
}

/**
 * @param {string} kind
 * @param {any[]} changes
 * @param {number} totalCount
 */
function createChangeList(kind, changes, totalCount) {
  const suffix = changes.length < totalCount ? ` (${changes.length} shown)` : "";
  return el(
    "details",
    { class: "md-changes", "data-kind": kind },
    el("summary", {}, `${formatCount(totalCount, "post")} ${kind}${suffix}`),
    el("div", {}, changes.map(createChangedPost)),
  );
}

export function createComparisonView(result) {
  if (!result.posts) return [];
  return [
    el(
      "div",
      { class: "md-grid md-wide" },
      createScoreTable(result),
      el(
        "div",
        { class: "md-grid" },
        createConfusionTable(result.confusion[0], "old"),
        createConfusionTable(result.confusion[1], "new"),
      ),
    ),
    el(
      "div",
      { class: "md-grid md-wide" },
      createChangeList("fixed", result.fixed, result.fixed_count),
      createChangeList("broken", result.broken, result.broken_count),
    ),
  ];
}
