// The boundaries of a post's words and graphemes. Offsets count code points, as Python's do.

/** @import { TextRange } from "./types.js" */

const WORD_SEGMENTER = new Intl.Segmenter(undefined, { granularity: "word" });
const GRAPHEME_SEGMENTER = new Intl.Segmenter(undefined, { granularity: "grapheme" });
const POSSESSIVE = /(?<=.)['’]s$/iu;
const EMOJI = /\p{Extended_Pictographic}|\p{Regional_Indicator}/u;
const CLAUSE_BREAK = /[\p{Terminal_Punctuation}\n()—…#]/u;

/** @param {string} text */
export const countCodePoints = (text) => Array.from(text).length;

/** @type {(a: TextRange, b: TextRange) => boolean} */
export const overlaps = (a, b) => a.start < b.end && b.start < a.end;

/** @type {(range: TextRange) => TextRange} */
export const toRange = ({ start, end }) => ({ start, end });

/** @type {<T extends TextRange>(ranges: T[]) => T[]} */
export const sortByOffset = (ranges) => ranges.toSorted((a, b) => a.start - b.start || a.end - b.end);

/**
 * The first of `ranges` after `current` (`direction` 1) or the last before it, wrapping around.
 * @type {<T extends TextRange>(ranges: T[], current: TextRange | undefined, direction: number) => T}
 */
export const findNextRange = (ranges, current, direction) =>
  direction > 0
    ? (ranges.find((range) => current && range.start >= current.end) ?? ranges[0])
    : (ranges.findLast((range) => current && range.end <= current.start) ?? ranges.at(-1));

/**
 * @param {Intl.Segmenter} segmenter
 * @param {string} text
 * @param {(data: Intl.SegmentData) => string} getPrefix The part of a segment to keep, or "".
 */
function findRanges(segmenter, text, getPrefix) {
  /** @type {TextRange[]} */
  const ranges = [];
  let start = 0;
  for (const data of segmenter.segment(text)) {
    const prefix = getPrefix(data);
    if (prefix) ranges.push({ start, end: start + countCodePoints(prefix) });
    start += countCodePoints(data.segment);
  }
  return ranges;
}

export class SegmentedText {
  /** @type {string[]} */
  #codePoints;
  /** @type {TextRange[]} */
  #words;
  /** @type {TextRange[]} */
  #graphemes;

  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }

  /** @param {TextRange} range */
  slice({ start, end }) {
    this.#codePoints ??= Array.from(this.text);
    return this.#codePoints.slice(start, end).join("");
  }

  /**
   * The ranges that a span's edges align to: words and emoji if `snap`, else graphemes.
   * @param {boolean} snap
   */
  getUnits(snap) {
    if (snap) {
      this.#words ??= findRanges(WORD_SEGMENTER, this.text, ({ isWordLike, segment }) =>
        isWordLike || (EMOJI.test(segment) && segment === segment.trim())
          ? segment.replace(POSSESSIVE, "")
          : "",
      );
      if (this.#words.length) return this.#words;
    }
    this.#graphemes ??= findRanges(GRAPHEME_SEGMENTER, this.text, ({ segment }) =>
      segment.trim() ? segment : "",
    );
    return this.#graphemes;
  }

  /**
   * Expand `range` to the units that it overlaps, or to graphemes if it overlaps no word.
   * @param {TextRange} range
   * @param {boolean} snap
   * @returns {TextRange | null}
   */
  expandToUnits(range, snap) {
    const units = this.getUnits(snap).filter((unit) => overlaps(unit, range));
    if (units.length) return { start: units[0].start, end: units.at(-1).end };
    return snap ? this.expandToUnits(range, false) : null;
  }

  /**
   * Extend `range` to the end of its clause, by at most `maxWordCount - 1` words.
   * @param {TextRange} range
   * @param {number} maxWordCount
   */
  extendToClauseEnd({ start, end }, maxWordCount) {
    const words = this.getUnits(true).filter((word) => word.start >= end);
    let clauseEnd = end;
    for (const word of words.slice(0, maxWordCount - 1)) {
      if (CLAUSE_BREAK.test(this.slice({ start: clauseEnd, end: word.start }))) break;
      clauseEnd = word.end;
    }
    return { start, end: clauseEnd };
  }

  /**
   * The next offset for an edge after `offset` (`direction` 1) or before it (-1).
   * @param {"start" | "end"} edge
   * @param {number} offset
   * @param {number} direction
   * @param {boolean} snap
   */
  findNextOffset(edge, offset, direction, snap) {
    const offsets = this.getUnits(snap).map((unit) => unit[edge]);
    return direction > 0
      ? offsets.find((candidate) => candidate > offset)
      : offsets.findLast((candidate) => candidate < offset);
  }
}
