// Operations on annotations as plain data. Keys are only ever excluded by name, so a field that
// the server adds to the record passes through unchanged.

import { getBoxes } from "../shared/overlay.js";

/** @import { Annotation, LabelConfig, Post, SpanRecord } from "./types.js" */

/** The keys that a draft adds to a span, and `text`, which the server derives from the offsets. */
export const DERIVED_KEYS = ["kind", "origin", "parentId", "spanId", "text"];

/** @type {LabelConfig} For a pending save that was stored without a config. */
const DEFAULT_CONFIG = {
  fields: [],
  hidden_fields: [],
  prediction_keys: [],
  categories: [],
  guidelines: "",
};

/** @param {Post} post */
export const getConfig = (post) => post.config ?? DEFAULT_CONFIG;

/** @type {(record: object, keys: string[]) => Record<string, any>} */
export const pickKeys = (record, keys) =>
  Object.fromEntries(Object.entries(record).filter(([key]) => keys.includes(key)));

/**
 * A deep copy of `value` without `keys`, with every object's keys in sorted order.
 * @param {any} value
 * @param {string[]} keys
 * @param {{keepNulls?: boolean}} [options]
 */
export function omitKeys(value, keys, options = {}) {
  if (Array.isArray(value)) return value.map((item) => omitKeys(item, keys, options));
  if (value === null || typeof value !== "object") return value;
  const isKept = (key) =>
    !keys.includes(key) && value[key] !== undefined && (options.keepNulls || value[key] !== null);
  const keptKeys = Object.keys(value).filter(isKept).sort();
  return Object.fromEntries(keptKeys.map((key) => [key, omitKeys(value[key], keys, options)]));
}

/**
 * The annotation in a post or response, with only what a user labels, in canonical form.
 * @param {Annotation} source
 * @param {LabelConfig} config
 * @returns {Annotation}
 */
export function extractAnnotation({ aspects, implicit_aspects }, config) {
  const excludedKeys = [...DERIVED_KEYS, ...config.prediction_keys, ...config.hidden_fields];
  return omitKeys({ aspects, implicit_aspects }, excludedKeys);
}

/** @type {(a: Annotation, b: Annotation, config: LabelConfig) => boolean} */
export const isSameAnnotation = (a, b, config) =>
  JSON.stringify(extractAnnotation(a, config)) === JSON.stringify(extractAnnotation(b, config));

/**
 * The fields that store `boxes`: `box` is the first, and `boxes` is set only for several.
 * @param {number[][]} boxes
 */
export const buildBoxFields = (boxes) => ({
  box: boxes[0] ?? null,
  boxes: boxes.length > 1 ? boxes : null,
  pictured: null,
});

/** @param {SpanRecord} aspect */
export function describeImageLabel(aspect) {
  const boxCount = getBoxes(aspect).length;
  if (boxCount) return boxCount > 1 ? `${boxCount} boxes` : "boxed";
  return aspect.pictured === false ? "not pictured" : null;
}
