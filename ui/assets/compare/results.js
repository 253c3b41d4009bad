// The Compare page's results: a table of each model's polarity for each span, and on request a
// card with a model's explanations.

import { el, formatPercent } from "../shared/dom.js";
import { highlightSpans } from "../shared/highlight.js";
import { renderImageShift, renderPolarity, renderProbabilities } from "../shared/post_view.js";
import { renderExplanation, scrollAspectIntoView } from "./explanations.js";

/**
 * One model's result. It is pending while it has neither `record` nor `error`.
 * @typedef {object} ModelResult
 * @property {string} name
 * @property {string} summary
 * @property {any} [record]
 * @property {number} [seconds]
 * @property {string | null} [span_model] The model that found the spans, if it is another.
 * @property {string} [error]
 */

/** @param {{start: number, end: number}} span */
const getSpanKey = ({ start, end }) => `${start}-${end}`;

/**
 * @param {ModelResult} result
 * @returns {any[]}
 */
const getAspects = (result) => result.record?.aspects ?? [];

/**
 * @param {ModelResult} result
 * @param {string} key
 */
const findAspect = (result, key) => getAspects(result).find((aspect) => getSpanKey(aspect) === key);

/**
 * Every span that any model has, with what the finished models disagree on.
 * @param {ModelResult[]} results
 */
function listSpans(results) {
  const finished = results.filter((result) => result.record);
  const spans = new Map(finished.flatMap(getAspects).map((aspect) => [getSpanKey(aspect), aspect]));
  return Array.from(spans, ([key, { start, end, text }]) => {
    const polarities = finished.map((result) => findAspect(result, key)?.polarity);
    const disagreements = [
      polarities.includes(undefined) && "span",
      new Set(polarities.filter(Boolean)).size > 1 && "polarity",
    ].filter(Boolean);
    return { key, start, end, text, disagreements };
  }).sort((left, right) => left.start - right.start || left.end - right.end);
}

/** @param {ModelResult} result */
function formatDuration({ seconds, error }) {
  if (error) return "failed";
  if (seconds === undefined) return "working…";
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

/**
 * An aspect's explanations, with its overlay if none of them is a map.
 * @param {any} aspect
 */
function listExplanations({ explanations = [], attention }) {
  if (!attention || explanations.some(({ kind }) => kind === "regions")) return explanations;
  const weights = attention.grid.map((row) => row.map((weight) => weight * attention.in_picture));
  const note = `${formatPercent(1 - attention.in_picture)} of the attention is on “not in the picture”.`;
  return [...explanations, { title: "Region attention", kind: "regions", weights, note }];
}

export class ResultsView {
  #status = el("p", { class: "al-muted", role: "status" });
  element = el("div", { id: "compare-result", class: "al-result" }, this.#status);
  /** @type {ModelResult[]} */
  #results = [];
  /** @type {Set<string>} */
  #explainedModels = new Set();
  #imageUrl = null;
  #selectedKey = "";

  /** Dim the results, whose inputs have changed. */
  markStale() {
    this.element.ariaBusy = "true";
  }

  /** @param {string} message */
  showProgress(message) {
    this.#status.textContent = message;
  }

  /** @param {string} message */
  showError(message) {
    this.element.ariaBusy = "false";
    this.showProgress("");
    this.element.replaceChildren(this.#status, el("p", { class: "al-notice", role: "alert" }, message));
  }

  /**
   * @param {ModelResult[]} results
   * @param {string | null} imageUrl
   */
  showResults(results, imageUrl) {
    this.#results = results;
    this.#imageUrl = imageUrl;
    this.element.ariaBusy = "false";
    this.showProgress("");
    this.#render();
  }

  #render() {
    const results = this.#results;
    const spans = listSpans(results);
    const defaultSpan = spans.find(({ disagreements }) => disagreements.includes("polarity")) ?? spans[0];
    const key = spans.some((span) => span.key === this.#selectedKey) ? this.#selectedKey : defaultSpan?.key;
    const notices = new Set(results.map((x) => (x.error ? `${x.name}: ${x.error}` : x.record?.warning)));
    const summary = el(
      "section",
      { class: "al-card compare-summary", "aria-label": "Answers" },
      [...notices].filter(Boolean).map((notice) => el("p", { class: "al-notice" }, notice)),
      el("div", { class: "compare-scroll" }, this.#renderTable(spans, key)),
    );
    const explained = results.filter(({ name, record }) => record && this.#explainedModels.has(name));
    const cards = el(
      "div",
      { class: "compare-cards" },
      explained.map((result) => this.#renderCard(result, key)),
    );
    const focusKey = this.element.querySelector(":focus")?.getAttribute("data-focus-key");
    const scrollLeft = this.element.querySelector(".compare-scroll")?.scrollLeft ?? 0;
    this.element.replaceChildren(this.#status, summary, cards);
    summary.querySelector(".compare-scroll").scrollLeft = scrollLeft;
    scrollAspectIntoView(cards);
    for (const button of summary.querySelectorAll("button")) {
      if (button.dataset.focusKey === focusKey) button.focus({ preventScroll: true });
    }
  }

  /** @param {string} key */
  #selectSpan(key) {
    this.#selectedKey = key;
    this.#render();
  }

  /** @param {string} name */
  #toggleExplanations(name) {
    if (!this.#explainedModels.delete(name)) this.#explainedModels.add(name);
    this.#render();
    const card = this.element.querySelector(`[data-model="${CSS.escape(name)}"]`);
    card?.scrollIntoView({ behavior: "smooth", block: "nearest" });
  }

  /**
   * @param {ReturnType<typeof listSpans>} spans
   * @param {string} selectedKey
   */
  #renderTable(spans, selectedKey) {
    const isPending = this.#results.some(({ record, error }) => !record && !error);
    const consensus = isPending ? "Comparing…" : "All agree";
    const headings = spans.map(({ key, text, disagreements }) => {
      const attributes = {
        "data-span": key,
        "data-focus-key": key,
        "aria-pressed": `${key === selectedKey}`,
      };
      const agreement = disagreements.length ? `Disagree on ${disagreements.join(" and ")}` : consensus;
      return el(
        "th",
        { scope: "col", "data-disputed": disagreements.length > 0 },
        el(
          "button",
          { class: "al-button", ...attributes, onclick: () => this.#selectSpan(key) },
          el("bdi", {}, text),
        ),
        this.#results.length > 1 && el("small", {}, agreement),
      );
    });
    const rows = this.#results.map((result) => {
      const cells = spans.map(({ key, disagreements }) => {
        const aspect = findAspect(result, key);
        const note = aspect
          ? formatPercent(aspect.probabilities[aspect.polarity])
          : result.record && "not found";
        return el(
          "td",
          { "data-disputed": disagreements.length > 0 },
          aspect && renderPolarity(aspect.polarity),
          el("small", { class: "al-muted" }, note),
        );
      });
      const explainButton = el(
        "button",
        {
          class: "al-button",
          disabled: !result.record,
          "aria-label": `Explain ${result.name}`,
          "aria-pressed": `${this.#explainedModels.has(result.name)}`,
          "data-focus-key": `model ${result.name}`,
          onclick: () => this.#toggleExplanations(result.name),
        },
        "Explain",
      );
      return el(
        "tr",
        { "aria-busy": `${!result.record && !result.error}` },
        el("th", { scope: "row", title: result.summary }, result.name),
        cells,
        el("td", { class: "al-muted compare-time" }, formatDuration(result)),
        el("td", { class: "compare-action" }, explainButton),
      );
    });
    const timeHeading = el("th", { class: "compare-time" }, "Time");
    const head = el("tr", {}, el("th", {}, "Model"), headings, timeHeading, el("td"));
    return el("table", { class: "compare-table" }, head, rows);
  }

  /**
   * @param {ModelResult} result
   * @param {string} selectedKey
   */
  #renderCard(result, selectedKey) {
    const { name, summary, record, span_model } = result;
    const aspects = getAspects(result);
    const text = el("div");
    highlightSpans(text, record.text, aspects).forEach((mark, index) => {
      const key = getSpanKey(aspects[index]);
      mark.classList.toggle("al-selected", key === selectedKey);
      mark.addEventListener("click", () => this.#selectSpan(key));
    });
    const aspect = findAspect(result, selectedKey);
    const missingNote = aspects.length
      ? "It does not have the chosen span. Click one of its own."
      : "No aspects were found in this post.";
    const explanations = [...(aspect ? listExplanations(aspect) : []), ...(record.explanations ?? [])];
    return el(
      "article",
      { class: "al-card compare-card", "data-model": name },
      el("h3", {}, name),
      el("p", { class: "al-muted" }, `${summary}.`, span_model && ` Its spans come from ${span_model}.`),
      text,
      aspect ? renderProbabilities(aspect.probabilities) : el("p", { class: "al-muted" }, missingNote),
      renderImageShift(aspect?.picture_shift),
      el(
        "div",
        { class: "compare-explanations" },
        explanations.map((explanation) =>
          renderExplanation(explanation, record.text, aspect, this.#imageUrl),
        ),
      ),
    );
  }
}
