// Maps between code point offsets in a rendered text and positions on screen.

import { countCodePoints } from "./segmented_text.js";

/** @import { TextRange } from "./types.js" */

const RTL_CHARACTER = /[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;
const MAX_LINE_LENGTH = 200; // In code points. It bounds the search for a character under a point.

/** Positions of the text in `container`. Invalid once the container is rendered again. */
export class TextGeometry {
  #container;
  /** @type {(TextRange & {node: Text})[]} */
  #textNodes = [];

  /** @param {HTMLElement} container */
  constructor(container) {
    this.#container = container;
    const walker = document.createTreeWalker(container, NodeFilter.SHOW_TEXT);
    let start = 0;
    while (walker.nextNode()) {
      const node = /** @type {Text} */ (walker.currentNode);
      const end = start + countCodePoints(node.data);
      if (end > start) this.#textNodes.push({ node, start, end });
      start = end;
    }
  }

  /** @param {TextRange} range */
  getRects(range) {
    return [...this.#createDomRange(range).getClientRects()];
  }

  /**
   * The position of one edge of `range`, and the side of its outermost character that it is on.
   * @param {TextRange} range
   * @param {"start" | "end"} edge
   * @returns {{x: number, top: number, height: number, side: "left" | "right"} | null}
   */
  getEdge(range, edge) {
    const start = edge === "start" ? range.start : range.end - 1;
    const [rect] = this.getRects({ start, end: start + 1 });
    if (!rect) return null;
    const letters = this.#createDomRange(range).toString().match(/\p{L}/gu) ?? [""];
    const isRtl = RTL_CHARACTER.test(letters.at(edge === "start" ? 0 : -1));
    const side = isRtl === (edge === "start") ? "right" : "left";
    return { x: rect[side], top: rect.top, height: rect.height, side };
  }

  /**
   * The offset that is nearest to a point, or null if there is none.
   * @param {number} x
   * @param {number} y
   */
  getOffsetAtPoint(x, y) {
    const offset = this.#getCaretOffset(x, y);
    if (offset === null || !RTL_CHARACTER.test(this.#container.textContent)) return offset;
    // Where the direction changes, the browser's caret may be at the far end of the run.
    const containsPoint = ({ left, right, top, bottom }) => x >= left && x < right && y >= top && y <= bottom;
    const end = Math.min(offset + MAX_LINE_LENGTH, this.#textNodes.at(-1).end);
    for (let start = Math.max(offset - MAX_LINE_LENGTH, 0); start < end; start++) {
      const character = { start, end: start + 1 };
      const rect = this.getRects(character).find(containsPoint);
      if (!rect) continue;
      const isNearStart = Math.abs(x - this.getEdge(character, "start").x) < rect.width / 2;
      return isNearStart ? character.start : character.end;
    }
    return offset;
  }

  #getCaretOffset(clientX, clientY) {
    const { left, right, top, bottom } = this.#container.getBoundingClientRect();
    const x = Math.min(Math.max(clientX, left + 1), right - 1);
    const y = Math.min(Math.max(clientY, top + 1), bottom - 1);
    const position = document.caretPositionFromPoint?.(x, y);
    const safariRange = position ? null : document.caretRangeFromPoint?.(x, y);
    const node = position?.offsetNode ?? safariRange?.startContainer;
    if (!node || !this.#container.contains(node)) return null;
    const precedingText = new Range();
    precedingText.setStart(this.#container, 0);
    precedingText.setEnd(node, position?.offset ?? safariRange.startOffset);
    return countCodePoints(precedingText.toString());
  }

  /** @param {TextRange} range */
  #createDomRange({ start, end }) {
    const domRange = new Range();
    domRange.setStart(...this.#locate(start, "start"));
    domRange.setEnd(...this.#locate(end, "end"));
    return domRange;
  }

  /**
   * @param {number} offset
   * @param {"start" | "end"} edge Between two nodes, a start is in the second, an end in the first.
   * @returns {[Text, number]} The node, and the offset in it in UTF-16 code units.
   */
  #locate(offset, edge) {
    const containsOffset = ({ end }) => (edge === "start" ? offset < end : offset <= end);
    const { node, start } = this.#textNodes.find(containsOffset) ?? this.#textNodes.at(-1);
    const precedingCodePoints = Array.from(node.data).slice(0, offset - start);
    return [node, precedingCodePoints.join("").length];
  }
}
