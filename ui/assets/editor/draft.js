// The annotation of one post while it is being edited, with undo and redo. It uses no DOM.

import { extractAnnotation, getConfig, omitKeys, pickKeys } from "./annotation.js";
import { findNextRange, overlaps, SegmentedText, sortByOffset, toRange } from "./segmented_text.js";
import { getSpanKey, SpanResolver } from "./span_resolver.js";

/** @import { Annotation, Polarity, Post, Span, SpanRecord, TextRange } from "./types.js" */

/** @param {Span[]} spans */
const groupByKind = (spans) => ({
  aspects: spans.filter((span) => span.kind === "aspect"),
  implicit_aspects: spans.filter((span) => span.kind === "implicit"),
});

export class Draft {
  /** @type {TextRange | null} The keyboard's cursor, on words that are not a span yet. */
  cursor = null;

  #post;
  #resolver;
  /** @type {Span[]} Aspects and implicit aspects, sorted. Edits replace it, and never mutate it. */
  #spans;
  #savedSpans;
  #selectedId = null;
  #nextId = 1;
  #undoStack = [];
  #redoStack = [];
  #cache = null;

  /** @param {Post} post Editing starts from its stored annotation, else from its suggestion. */
  constructor(post) {
    this.#post = post;
    this.segments = new SegmentedText(post.text);
    this.#resolver = new SpanResolver(this.segments);
    const suggestion = post.suggestion ?? {};
    for (const record of suggestion.aspects ?? []) this.setPrediction("aspect", record);
    for (const record of suggestion.implicit_aspects ?? []) this.setPrediction("implicit", record);
    this.#spans = post.aspects
      ? this.#createSpans(post, "stored")
      : this.#createSpans(suggestion, "suggested");
    this.#savedSpans = this.#spans;

    const getConfidence = (aspect) => (aspect.polarity ? (aspect.confidence ?? 1) : -1);
    const [leastConfident] = this.aspects.toSorted((a, b) => getConfidence(a) - getConfidence(b));
    this.select(leastConfident ?? this.spans[0]);
  }

  get config() {
    return getConfig(this.#post);
  }

  /** @returns {Span[]} The aspects, and the implicit aspects if the project labels them. */
  get spans() {
    if (this.#cache?.source !== this.#spans || this.#cache.config !== this.config) {
      this.#cache = { source: this.#spans, config: this.config, spans: this.#resolve(this.#spans) };
    }
    return this.#cache.spans;
  }

  get aspects() {
    return groupByKind(this.spans).aspects;
  }

  get implicitAspects() {
    return groupByKind(this.spans).implicit_aspects;
  }

  /** @returns {Span[]} */
  get opinions() {
    return this.hasField("opinions") ? this.aspects.flatMap((aspect) => aspect.opinions) : [];
  }

  /** @returns {Span | undefined} */
  get selected() {
    return [...this.spans, ...this.opinions].find((span) => span.spanId === this.#selectedId);
  }

  /** The selected span, or its aspect if it is an opinion. */
  get selectedParent() {
    const { selected } = this;
    return selected?.kind === "opinion" ? this.#findSpan(selected.parentId) : selected;
  }

  get selectedAspect() {
    return this.selectedParent?.kind === "aspect" ? this.selectedParent : undefined;
  }

  /** The first span that needs a polarity. A stored span may have none. */
  get undecided() {
    return this.spans.find((span) => !span.polarity && span.origin !== "stored");
  }

  /** The annotation to save. */
  get annotation() {
    return this.#toAnnotation(this.spans);
  }

  /** The annotation with its hidden fields and the origins of its spans, for `replace`. */
  get snapshot() {
    return groupByKind(this.#spans.map((span) => this.#resolver.fillFromPrediction(span, this.config)));
  }

  /** Whether the annotation differs from the initial one, or from that at the last `markSaved`. */
  get isModified() {
    if (this.#spans === this.#savedSpans) return false;
    const savedAnnotation = this.#toAnnotation(this.#resolve(this.#savedSpans));
    return JSON.stringify(this.annotation) !== JSON.stringify(savedAnnotation);
  }

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  get canRedo() {
    return this.#redoStack.length > 0;
  }

  /** @param {string} field */
  hasField(field) {
    return this.config.fields.includes(field);
  }

  /** @param {Span} span */
  hasPrediction(span) {
    return this.#resolver.predictions.has(getSpanKey(span));
  }

  /** @type {(kind: string, prediction: SpanRecord) => void} */
  setPrediction(kind, prediction) {
    this.#resolver.predictions.set(getSpanKey({ ...prediction, kind }), prediction);
    this.#cache = null;
  }

  /** Fix the optional fields as displayed, so that a later prediction supplies only a polarity. */
  freezeOptionalFields() {
    const { fields } = this.config;
    const unsetFields = Object.fromEntries(fields.map((field) => [field, null]));
    this.#spans = this.#spans.map((span) => {
      if (span.origin !== "added") return span;
      const displayedFields = pickKeys(this.#findSpan(span.spanId) ?? {}, fields);
      return { ...unsetFields, ...displayedFields, ...this.#getLabel(span) };
    });
  }

  markSaved() {
    this.#savedSpans = this.#spans;
  }

  /** @param {Span | null} span */
  select(span) {
    this.#selectedId = span?.spanId ?? null;
    this.cursor = null;
  }

  /**
   * Add an aspect. If `range` overlaps exactly one, that aspect gets the new edges instead.
   * @param {TextRange} range
   * @param {Polarity} [polarity]
   */
  addAspect(range, polarity) {
    const isCovered = (span) => span.kind === "aspect" && overlaps(span, range);
    const covered = this.#spans.filter(isCovered);
    const record = { ...(covered.length === 1 && this.#getLabel(covered[0])), ...toRange(range) };
    const aspect = this.#createSpan({ ...record, ...(polarity && { polarity }), origin: "added" }, "aspect");
    this.#commit([...this.#spans.filter((span) => !isCovered(span)), aspect], aspect.spanId);
  }

  /** @param {TextRange} range */
  addImplicitAspect(range) {
    const span = this.#createSpan(toRange(range), "implicit", "added");
    this.#commit([...this.#spans, span], span.spanId);
  }

  /**
   * Link an opinion to the selected aspect, in place of those of its opinions that it overlaps.
   * @param {TextRange} range
   */
  addOpinion(range) {
    const opinion = { ...toRange(range), spanId: this.#nextId++ };
    const link = (opinions) => [...opinions.filter((other) => !overlaps(other, range)), opinion];
    this.#updateOpinions(link, opinion.spanId);
  }

  /**
   * Set fields of `span`, and select it.
   * @type {(span: Span, fields: object) => void}
   */
  update(span, fields) {
    this.select(span);
    if (span.kind !== "opinion") return this.#updateParent(() => fields, span.spanId);
    const merge = (opinion) => (opinion.spanId === span.spanId ? { ...opinion, ...fields } : opinion);
    this.#updateOpinions((opinions) => opinions.map(merge), span.spanId);
  }

  /**
   * If all the opinions of `span` have its polarity, they change with it.
   * @type {(span: Span, polarity: Polarity) => void}
   */
  setPolarity(span, polarity) {
    const opinions = this.#getLabel(span)?.opinions ?? [];
    const isUniform = opinions.every((opinion) => (opinion.polarity ?? span.polarity) === span.polarity);
    const changed = opinions.map((opinion) => ({ ...opinion, polarity }));
    this.update(span, { polarity, ...(isUniform && changed.length > 0 && { opinions: changed }) });
  }

  /** @param {Span} span */
  remove(span) {
    const isKept = (other) => other.spanId !== span.spanId;
    this.select(span);
    if (span.kind === "opinion") {
      return this.#updateOpinions((opinions) => opinions.filter(isKept), span.parentId);
    }
    const remaining = this.spans.filter(isKept);
    const next = remaining.find((other) => other.start > span.start) ?? remaining.at(-1);
    this.#commit(this.#spans.filter(isKept), next?.spanId);
  }

  /**
   * Replace every span, as one undo step.
   * @param {Annotation} annotation
   */
  replace(annotation) {
    const spans = this.#createSpans(annotation, "added");
    this.#commit(spans, spans[0]?.spanId);
  }

  /** Go back to the saved annotation, as one undo step. */
  revert() {
    if (this.isModified) this.#commit(this.#savedSpans, this.#savedSpans[0]?.spanId);
  }

  /**
   * Whether the cursor or the selected span can have `range`. Aspects must not overlap each other.
   * @param {TextRange} range
   */
  canResizeTo(range) {
    const { cursor, selected } = this;
    const mayOverlap = Boolean(cursor) || selected?.kind !== "aspect";
    const collides = (aspect) => aspect.spanId !== selected?.spanId && overlaps(aspect, range);
    return range.start < range.end && (mayOverlap || !this.aspects.some(collides));
  }

  /** @param {TextRange} range */
  resize(range) {
    if (this.cursor) this.cursor = toRange(range);
    else this.update(this.selected, toRange(range));
  }

  /** @type {(edge: "start" | "end", direction: number, snap: boolean) => void} */
  moveEdge(edge, direction, snap) {
    const current = this.cursor ?? this.selected;
    if (!current) return;
    const offset = this.segments.findNextOffset(edge, current[edge], direction, snap);
    const range = { ...toRange(current), [edge]: offset };
    if (offset !== undefined && this.canResizeTo(range)) this.resize(range);
  }

  /**
   * Select the next aspect or implicit aspect, wrapping around.
   * @param {number} direction
   */
  selectNextSpan(direction) {
    const { spans, cursor } = this;
    if (cursor) return this.select(findNextRange(spans, cursor, direction));
    this.select(spans.at((spans.indexOf(this.selectedParent) + direction) % spans.length));
  }

  /** Select the next opinion of the selected aspect, and the aspect after its last opinion. */
  selectNextOpinion() {
    const aspect = this.selectedAspect;
    if (aspect) this.select(aspect.opinions[aspect.opinions.indexOf(this.selected) + 1] ?? aspect);
  }

  /**
   * Move to the next aspect or unmarked word, wrapping around.
   * @type {(direction: number, snap: boolean) => void}
   */
  selectNextWord(direction, snap) {
    const { aspects } = this;
    const isUnmarked = (unit) => !aspects.some((aspect) => overlaps(aspect, unit));
    const ranges = sortByOffset([...this.segments.getUnits(snap).filter(isUnmarked), ...aspects]);
    const next = findNextRange(ranges, this.cursor ?? this.selected, direction);
    const aspect = aspects.find((candidate) => candidate === next);
    this.select(aspect);
    if (next && !aspect) this.cursor = next;
  }

  /**
   * Move the cursor to the next word, marked or not, and keep the selection.
   * @type {(direction: number, snap: boolean) => void}
   */
  moveCursor(direction, snap) {
    const units = this.segments.getUnits(snap);
    this.cursor = findNextRange(units, this.cursor ?? this.selected, direction) ?? null;
  }

  undo() {
    this.#restore(this.#undoStack, this.#redoStack);
  }

  redo() {
    this.#restore(this.#redoStack, this.#undoStack);
  }

  #findSpan(spanId) {
    return this.spans.find((span) => span.spanId === spanId);
  }

  /** The label fields of an aspect or implicit aspect, without default values. */
  #getLabel({ spanId }) {
    const span = this.#spans.find((candidate) => candidate.spanId === spanId);
    return span && this.#resolver.fillFromPrediction(span, this.config);
  }

  #createSpan(record, kind, origin) {
    const excludedKeys = ["text", ...this.config.prediction_keys];
    const span = { origin, ...omitKeys(record, excludedKeys, { keepNulls: true }), kind };
    span.spanId = this.#nextId++;
    for (const opinion of span.opinions ?? []) opinion.spanId = this.#nextId++;
    return span;
  }

  /** @param {Annotation} annotation */
  #createSpans({ aspects, implicit_aspects }, origin) {
    return sortByOffset([
      ...(aspects ?? []).map((record) => this.#createSpan(record, "aspect", origin)),
      ...(implicit_aspects ?? []).map((record) => this.#createSpan(record, "implicit", origin)),
    ]);
  }

  /** @param {Span[]} spans */
  #resolve(spans) {
    const isLabelled = ({ kind }) => kind === "aspect" || this.hasField("implicit_aspects");
    return spans.filter(isLabelled).map((span) => this.#resolver.resolve(span, this.config));
  }

  /** @param {Span[]} spans */
  #toAnnotation(spans) {
    const annotation = groupByKind(spans);
    if (!this.hasField("implicit_aspects")) annotation.implicit_aspects = null;
    return extractAnnotation(annotation, this.config);
  }

  /** Merge `getFields(span)` into the selected aspect or implicit aspect. */
  #updateParent(getFields, selectedId) {
    const current = this.#getLabel(this.selectedParent);
    const updated = { ...current, ...getFields(current) };
    const replace = (span) => (span.spanId === current.spanId ? updated : span);
    this.#commit(this.#spans.map(replace), selectedId);
  }

  #updateOpinions(transform, selectedId) {
    this.#updateParent(({ opinions }) => ({ opinions: transform(opinions ?? []) }), selectedId);
  }

  /** @param {Span[]} spans */
  #commit(spans, selectedId) {
    const sortedSpans = sortByOffset(spans);
    if (JSON.stringify(sortedSpans) !== JSON.stringify(this.#spans)) {
      this.#undoStack.push({ spans: this.#spans, selectedId: this.#selectedId });
      this.#redoStack = [];
      this.#spans = sortedSpans;
    }
    this.#selectedId = selectedId ?? null;
    this.cursor = null;
  }

  #restore(sourceStack, targetStack) {
    if (!sourceStack.length) return;
    targetStack.push({ spans: this.#spans, selectedId: this.#selectedId });
    ({ spans: this.#spans, selectedId: this.#selectedId } = sourceStack.pop());
    this.cursor = null;
  }
}
