// The post's text: renders the spans, and turns drags, clicks and taps into edits.

import { el } from "../shared/dom.js";
import { highlightSpans } from "../shared/highlight.js";
import { toRange } from "./segmented_text.js";
import { TextGeometry } from "./text_geometry.js";
import { captureTouch } from "./touch.js";

/** @import { Editor } from "./editor.js" */
/** @import { Span, TextRange } from "./types.js" */

const DRAG_THRESHOLD_PX = 5;

export class TextBox {
  element = el("div", { class: "ed-text", dir: "auto" });
  // Badges, grips and key hints. Inside a <mark>, the bidirectional algorithm would move them
  // away from a word whose direction differs from its paragraph's.
  #layer = el("div", { class: "ed-layer", "aria-hidden": "true" });
  #editor;
  #drag = null;

  /** @param {Editor} editor */
  constructor(editor) {
    this.#editor = editor;
    const listen = (type, listener) => this.element.addEventListener(type, listener);
    listen("pointerdown", (event) => this.#onPointerDown(event));
    listen("pointermove", (event) => this.#onPointerMove(event));
    listen("pointerup", (event) => this.#onPointerUp(event));
    listen("mousedown", (event) => {
      event.preventDefault(); // No native selection.
      if (this.#drag) this.#drag.isDoubleClick = event.detail > 1;
    });
    const renderAgain = () => editor.draft && this.render();
    listen("pointercancel", renderAgain);
    const renderIfIdle = () => this.isDragging || renderAgain();
    new ResizeObserver(renderIfIdle).observe(this.element);
    document.fonts.addEventListener("loadingdone", renderIfIdle);
  }

  get isDragging() {
    return this.#drag !== null;
  }

  /** Render the draft, and cancel any drag. */
  render() {
    this.#drag = null;
    delete this.element.dataset.dragging;
    const { cursor, selected } = this.#editor.draft;
    this.#renderSpans(selected, cursor);
  }

  /**
   * @param {Span | undefined} selected The selected span, with the edges to preview.
   * @param {TextRange | null} cursor
   */
  #renderSpans(selected, cursor) {
    const { draft } = this.#editor;
    const isSelected = (span) => span.spanId === selected?.spanId;
    const withPreview = (spans) => spans.map((span) => (isSelected(span) ? selected : span));
    const parentId = draft.selectedAspect?.spanId;
    const toUnderline = (span) => {
      const isLinked = span.kind === "opinion" && span.parentId === parentId;
      const classNames = [`ed-${span.kind}`, isLinked && "ed-linked", isSelected(span) && "ed-selected"];
      return { ...span, className: classNames.filter(Boolean).join(" ") };
    };
    const aspects = withPreview(draft.aspects);
    const underlines = withPreview([...draft.opinions, ...draft.implicitAspects]).map(toUnderline);
    if (cursor) underlines.push({ ...cursor, className: "ed-cursor" });
    const marks = highlightSpans(this.element, draft.segments.text, aspects, underlines);
    marks[aspects.findIndex(isSelected)]?.classList.add("ed-selected");
    this.#renderLayer([...aspects, ...withPreview(draft.implicitAspects)], selected);
  }

  /** @type {(badgedSpans: Span[], selected: Span | undefined) => void} */
  #renderLayer(badgedSpans, selected) {
    const geometry = new TextGeometry(this.element);
    const origin = this.element.getBoundingClientRect();
    const createMarker = (range, edge, attributes) => {
      const position = geometry.getEdge(range, edge);
      if (!position) return [];
      const { x, top, height, side } = position;
      const style = `left: ${x - origin.left}px; top: ${top - origin.top}px; height: ${height}px`;
      const polarity = range.polarity ?? "none";
      return el("span", { ...attributes, style, "data-side": side, "data-polarity": polarity });
    };
    const createHint = ([key, range]) => createMarker(range, "start", { class: "ed-hint", "data-key": key });
    const createGrip = (edge) => createMarker(selected, edge, { class: "ed-grip", "data-edge": edge });
    const { wordPicker } = this.#editor;
    const markers = wordPicker
      ? [...wordPicker.hints].flatMap(createHint)
      : [
          ...badgedSpans.flatMap((span) => createMarker(span, "start", { class: "ed-badge" })),
          ...(selected ? ["start", "end"].flatMap(createGrip) : []),
        ];
    this.#layer.replaceChildren(...markers);
    this.element.append(this.#layer);
  }

  /** @param {PointerEvent} event */
  #onPointerDown(event) {
    if (event.button !== 0 || !event.isPrimary) return;
    const { clientX: x, clientY: y } = event;
    const grip = /** @type {Element} */ (event.target).closest(".ed-grip");
    const gripRect = grip?.getBoundingClientRect();
    this.element.dataset.dragging = ""; // The grips must not hide the text from the hit test.
    this.#drag = {
      x,
      y,
      anchor: new TextGeometry(this.element).getOffsetAtPoint(x, y),
      edge: grip?.getAttribute("data-edge"),
      // A grip's handle is below its line, so the pointer is projected onto the line.
      offsetY: grip ? gripRect.y + gripRect.height / 2 - y : 0,
    };
    this.element.setPointerCapture(event.pointerId);
    captureTouch(event, () => this.#drag?.hasMoved);
  }

  /** @param {PointerEvent} event */
  #onPointerMove({ clientX: x, clientY: y, pointerType }) {
    const drag = this.#drag;
    if (!drag) return;
    const [deltaX, deltaY] = [Math.abs(x - drag.x), Math.abs(y - drag.y)];
    const isScroll = pointerType === "touch" && !drag.edge && deltaY > deltaX;
    if (!drag.hasMoved && (isScroll || Math.hypot(deltaX, deltaY) < DRAG_THRESHOLD_PX)) return;
    drag.hasMoved = true;
    const offset = new TextGeometry(this.element).getOffsetAtPoint(x, y + drag.offsetY);
    if (offset === null) return;
    drag.anchor ??= offset;
    const { draft, snap } = this.#editor;
    const { selected } = draft;
    const dragged = drag.edge
      ? { ...toRange(selected), [drag.edge]: offset }
      : { start: Math.min(drag.anchor, offset), end: Math.max(drag.anchor, offset) };
    const expanded = dragged.start < dragged.end && draft.segments.expandToUnits(dragged, snap);
    if (!expanded) return;
    const range = drag.edge ? { ...dragged, [drag.edge]: expanded[drag.edge] } : expanded;
    if (drag.edge && !draft.canResizeTo(range)) return;
    drag.range = range;
    if (drag.edge) this.#renderSpans({ ...selected, ...range }, null);
    else this.#renderSpans(selected, range);
  }

  /** @param {PointerEvent} event */
  #onPointerUp({ clientX, clientY }) {
    if (!this.#drag) return;
    const { range, edge, anchor, isDoubleClick } = this.#drag;
    const editor = this.#editor;
    if (range && edge) editor.edit((draft) => draft.resize(range));
    else if (range) editor.markRange(range);
    else if (anchor === null || isDoubleClick) this.render();
    else this.#onTap(anchor, clientX, clientY, Boolean(edge));
  }

  /** Select the span under the pointer, or mark the word there. */
  #onTap(offset, x, y, isOnGrip) {
    const editor = this.#editor;
    const { draft, wordPicker } = editor;
    const geometry = new TextGeometry(this.element);
    const containsPoint = (rect) =>
      x >= rect.left && x <= rect.right && Math.abs(y - rect.y - rect.height / 2) < rect.height;
    const isHit = (range) =>
      range.start <= offset && offset <= range.end && geometry.getRects(range).some(containsPoint);
    const word = !isOnGrip && draft.segments.getUnits(editor.snap).find(isHit);
    if (wordPicker) return word ? wordPicker.pickWord(word) : this.render();

    // A tap on the selected opinion or implicit aspect marks the word under it as an aspect.
    const linkedOpinions = draft.hasField("opinions") ? (draft.selectedAspect?.opinions ?? []) : [];
    const underlined = [...linkedOpinions, ...draft.opinions, ...draft.implicitAspects].filter(isHit);
    const span = draft.aspects.find(isHit) ?? (underlined.includes(draft.selected) ? null : underlined[0]);
    if (span) editor.edit(() => draft.select(span));
    else if (word) editor.markRange(word);
    else this.render();
  }
}
