// Read-only views of annotations: highlighted text, and a list of fields that marks differences.

import { describeImageLabel } from "../editor/annotation.js";
import { createButton } from "../shared/controls.js";
import { el, formatPercent, SIGNS } from "../shared/dom.js";
import { highlightSpans } from "../shared/highlight.js";

/** @import { Annotation, LabelConfig, Post, SpanRecord } from "../editor/types.js" */
/** @typedef {Annotation & {name: string}} NamedAnnotation */

const FIELD_LABELS = { aspect_type: "type" };

/**
 * @param {string} text
 * @param {Annotation | null} annotation
 * @param {(aspect: any) => void} [onHover]
 */
export function createHighlightedText(text, annotation, onHover) {
  const aspects = annotation?.aspects ?? [];
  const opinions = aspects.flatMap((aspect) => aspect.opinions ?? []);
  const underlines = [
    ...opinions.map((span) => ({ ...span, className: "ed-opinion" })),
    ...(annotation?.implicit_aspects ?? []).map((span) => ({ ...span, className: "ed-implicit" })),
  ];
  const container = el("div");
  for (const [index, mark] of highlightSpans(container, text, aspects, underlines).entries()) {
    if (onHover) mark.addEventListener("pointerenter", () => onHover(aspects[index]));
  }
  return container;
}

/**
 * The spans of `annotation` by a key that is equal for the same span in another annotation.
 * @param {Annotation} annotation
 */
function indexSpans({ aspects, implicit_aspects }) {
  /** @type {Map<string, SpanRecord>} */
  const spans = new Map();
  for (const [kind, records] of Object.entries({ aspect: aspects, implicit: implicit_aspects })) {
    for (const record of records ?? []) {
      let key = `${kind} ${record.start}-${record.end}`;
      while (spans.has(key)) key += "+"; // Implicit aspects may share a range.
      spans.set(key, { ...record, kind });
    }
  }
  return spans;
}

/** @type {(span: SpanRecord, field: string) => string} */
function getComparisonKey(span, field) {
  const value = span[field] ?? null;
  const toKey = ({ start, end, polarity }) => [start, end, polarity];
  return JSON.stringify(Array.isArray(value) ? value.map(toKey) : value);
}

/** @type {(span: SpanRecord, field: string) => string} */
function formatField(span, field) {
  const value = span[field];
  if (field === "polarity") return value ? `${SIGNS[value]} ${value}` : "not judged";
  const formatSpan = ({ text, polarity }) => `“${text}” ${SIGNS[polarity] ?? "?"}`;
  const formatted = Array.isArray(value) ? value.map(formatSpan).join(", ") : value;
  return `${FIELD_LABELS[field] ?? field}: ${formatted || "none"}`;
}

/**
 * @param {SpanRecord} span
 * @param {(SpanRecord | undefined)[]} counterparts The same span in each compared annotation.
 * @param {LabelConfig} config
 */
function createSpanChip(span, counterparts, config) {
  const marked = counterparts.filter(Boolean);
  const createDifferenceTag = (text) => el("b", { class: "rv-differs" }, text);
  const createField = (field) => {
    const differs = marked.some((other) => getComparisonKey(other, field) !== getComparisonKey(span, field));
    const hasValue = Array.isArray(span[field]) ? span[field].length > 0 : Boolean(span[field]);
    if (!differs && !hasValue && field !== "polarity") return null;
    const text = el("bdi", {}, formatField(span, field));
    return el(
      "span",
      { "data-field": field, "data-differs": differs },
      text,
      differs && createDifferenceTag("differs"),
    );
  };
  const notes = [
    span.kind === "implicit" && "implicit",
    span.confidence && `${formatPercent(span.confidence)} sure`,
    describeImageLabel(span),
  ];
  return el(
    "div",
    { class: "rv-chip", "data-polarity": span.polarity ?? "none" },
    el("bdi", { class: "rv-chip-text" }, span.text),
    ["polarity", ...config.fields].map(createField),
    notes.map((note) => note && el("span", {}, note)),
    marked.length < counterparts.length && createDifferenceTag("not in every answer"),
  );
}

/**
 * A chip for each span of `annotation`, and one for each span that only `compared` have.
 * @param {Annotation} annotation
 * @param {LabelConfig} config
 * @param {Annotation[]} [compared]
 */
export function createSpanChips(annotation, config, compared = [annotation]) {
  const ownSpans = indexSpans(annotation);
  const indexes = compared.map(indexSpans);
  const allSpans = [...new Map(indexes.flatMap((spans) => [...spans]))];
  allSpans.sort(([, a], [, b]) => a.start - b.start);
  const chips = allSpans.map(([key, { text }]) => {
    if (!ownSpans.has(key)) return el("div", { class: "rv-missing" }, el("bdi", {}, text), " is not marked");
    const counterparts = indexes.map((spans) => spans.get(key));
    return createSpanChip(ownSpans.get(key), counterparts, config);
  });
  return el("div", { class: "rv-chips" }, chips.length ? chips : "No aspects");
}

/**
 * A card for each of `annotations`, side by side.
 * @param {Post} post
 * @param {NamedAnnotation[]} annotations
 * @param {Record<string, (annotation: NamedAnnotation) => unknown>} actions By button label.
 * @param {(aspect: any) => void} [onHover]
 */
export function createComparison(post, annotations, actions, onHover) {
  const createCard = (annotation) => {
    const buttons = Object.entries(actions).map(([label, action]) =>
      createButton(label, () => action(annotation)),
    );
    return el(
      "section",
      { class: "rv-answer" },
      el("h4", {}, annotation.name),
      createHighlightedText(post.text, annotation, onHover),
      createSpanChips(annotation, post.config, annotations),
      el("div", { class: "ed-group" }, buttons),
    );
  };
  return el("div", { class: "rv-answers" }, annotations.map(createCard));
}
