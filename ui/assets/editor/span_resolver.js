// Merges a model's predictions and the default values into a draft's spans. Predictions are outside
// the undo history, so a late reply neither becomes an undo step nor overwrites the user's choice.

import { DERIVED_KEYS, omitKeys, pickKeys } from "./annotation.js";
import { sortByOffset } from "./segmented_text.js";

/** @import { SegmentedText } from "./segmented_text.js" */
/** @import { LabelConfig, Span, SpanRecord } from "./types.js" */

const NAME_PATTERN = /^(@|#?\p{Lu})/u;
const MAX_PREDICTED_OPINIONS = 1000;

/** @param {SpanRecord} span */
export const getSpanKey = ({ kind, start, end }) => `${kind} ${start}-${end}`;

export class SpanResolver {
  /** @type {Map<string, SpanRecord>} By `getSpanKey`. */
  predictions = new Map();
  #segments;

  /** @param {SegmentedText} segments */
  constructor(segments) {
    this.#segments = segments;
  }

  /**
   * The label fields of `span`. An added span takes those that it lacks from its prediction.
   * @type {(span: Span, config: LabelConfig) => Span}
   */
  fillFromPrediction(span, config) {
    const prediction = span.origin === "added" && this.predictions.get(getSpanKey(span));
    if (!prediction) return span;
    const keys = ["polarity", ...(span.kind === "aspect" ? config.fields : ["category"])];
    const fields = omitKeys(pickKeys(prediction, keys), DERIVED_KEYS);
    // Negative ids are stable without being stored, and never collide with allocated ones.
    for (const [index, opinion] of (fields.opinions ?? []).entries()) {
      opinion.spanId = -(span.spanId * MAX_PREDICTED_OPINIONS + index);
    }
    return { ...fields, ...span };
  }

  /**
   * `source` as it is displayed and saved.
   * @type {(source: Span, config: LabelConfig) => Span}
   */
  resolve(source, config) {
    const prediction = this.predictions.get(getSpanKey(source)) ?? {};
    /** @type {Span} */
    const span = {
      ...pickKeys(prediction, config.prediction_keys),
      ...this.fillFromPrediction(source, config),
      text: this.#segments.slice(source),
    };
    const isStored = span.origin === "stored";
    const isKnownCategory = config.categories.some(({ name }) => name === span.category);
    if (!isStored && !isKnownCategory) span.category = null;
    if (span.kind !== "aspect") return span;
    if (!isStored && config.fields.includes("aspect_type")) span.aspect_type ??= this.#guessType(span);
    if (config.fields.includes("opinions")) {
      span.opinions = sortByOffset(span.opinions ?? []).map((/** @type {Span} */ opinion) => ({
        ...opinion,
        kind: "opinion",
        parentId: span.spanId,
        polarity: opinion.polarity ?? span.polarity,
        text: this.#segments.slice(opinion),
      }));
    }
    return span;
  }

  /** @param {Span} aspect */
  #guessType({ start, text }) {
    const previousCharacter = this.#segments.slice({ start: Math.max(start - 1, 0), end: start });
    return previousCharacter === "@" || NAME_PATTERN.test(text) ? "entity" : "term";
  }
}
