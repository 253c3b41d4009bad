// The test scores that each model's checkpoint records.

import { el } from "../shared/dom.js";

/** @typedef {{name: string, scores: Record<string, Record<string, number>>}} ScoredModel */
/** @typedef {{title: string, getScore: (model: ScoredModel) => number | undefined}} Column */

const DATA_SETS = {
  twitter15: "Twitter-15",
  twitter17: "Twitter-17",
  rest14: "Rest14",
  lap14: "Lap14",
  acl14: "ACL-14",
  "news-mt": "News mt",
  "news-rw": "News rw",
};
const METRICS = { pair_f1: "Pair F1", accuracy: "Accuracy on given aspects" };
const DESCRIPTION =
  "Pair F1 needs both ends of a span and its polarity to be right. The Twitter tests are read without their " +
  "pictures, KEF's with their adjective-noun pairs, and a gap of one point is within the noise. Pointing is how " +
  "often the peak of the attention lies inside a box that a person drew around the named object. " +
  "The shipped published systems share the text encoder of lens-benchmarks, so their scores owe much to it.";

/**
 * The groups of columns for which at least one of `models` has a score.
 * @param {ScoredModel[]} models
 */
function listColumnGroups(models) {
  /** @type {{title: string, columns: Column[]}[]} */
  const groups = Object.entries(METRICS).map(([metric, title]) => ({
    title,
    columns: Object.entries(DATA_SETS).map(([name, dataSetTitle]) => ({
      title: dataSetTitle,
      getScore: ({ scores }) => (scores[`${name}+pairs`] ?? scores[name])?.[metric],
    })),
  }));
  groups.push({
    title: "Pointing",
    columns: [
      { title: "COCO", getScore: ({ scores }) => (scores.pointing ?? scores.coco)?.pointing_accuracy },
    ],
  });
  const hasScore = (/** @type {Column} */ { getScore }) =>
    models.some((model) => getScore(model) !== undefined);
  return groups
    .map(({ title, columns }) => ({ title, columns: columns.filter(hasScore) }))
    .filter(({ columns }) => columns.length);
}

/** @param {ScoredModel[]} models */
export function renderScores(models) {
  const groups = listColumnGroups(models);
  /**
   * @param {"th" | "td"} tag
   * @param {(column: Column) => string} getText
   */
  const renderCells = (tag, getText) =>
    groups.flatMap(({ columns }) =>
      columns.map((x, index) => el(tag, { "data-first": index === 0 }, getText(x))),
    );
  const groupHeadings = groups.map((x) =>
    el("th", { colspan: x.columns.length, "data-first": true }, x.title),
  );
  const columnHeadings = renderCells("th", ({ title }) => title);
  const rows = models.map((model) => {
    const cells = renderCells("td", ({ getScore }) => getScore(model)?.toFixed(1) ?? "–");
    return el("tr", {}, el("th", { scope: "row" }, model.name), cells);
  });
  const table = el(
    "table",
    { class: "compare-table compare-figures" },
    el("tr", {}, el("td"), groupHeadings),
    el("tr", {}, el("th", {}, "Model"), columnHeadings),
    rows,
  );
  return el(
    "details",
    { class: "al-card compare-scores" },
    el("summary", {}, "Test scores"),
    el("div", { class: "compare-scroll", tabindex: 0 }, table),
    el("p", { class: "al-muted" }, DESCRIPTION),
  );
}
