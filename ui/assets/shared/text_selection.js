// The words that the user has selected, as a span in code points.

const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

/**
 * The whole words that a range of UTF-16 offsets touches, or null if it touches none.
 * @param {string} text
 * @param {number} from
 * @param {number} to
 */
function expandToWords(text, from, to) {
  const words = [...segmenter.segment(text)].filter(
    ({ index, segment, isWordLike }) =>
      isWordLike &&
      (from === to
        ? index <= from && from <= index + segment.length
        : index < to && from < index + segment.length),
  );
  if (!words.length) return null;
  const countCodePoints = (/** @type {number} */ offset) => Array.from(text.slice(0, offset)).length;
  const last = words.at(-1);
  return { start: countCodePoints(words[0].index), end: countCodePoints(last.index + last.segment.length) };
}

/** @param {HTMLTextAreaElement} field */
export function getFieldSelection({ value, selectionStart, selectionEnd }) {
  return selectionStart < selectionEnd ? expandToWords(value, selectionStart, selectionEnd) : null;
}

/**
 * The selection inside `container`, or the word at the caret if the selection is collapsed.
 * @param {Element} container
 */
export function getElementSelection(container) {
  const selection = getSelection();
  const range = selection?.rangeCount ? selection.getRangeAt(0) : null;
  if (!range || !container.contains(range.commonAncestorContainer)) return null;
  const prefix = new Range();
  prefix.setStart(container, 0);
  prefix.setEnd(range.startContainer, range.startOffset);
  const from = prefix.toString().length;
  return expandToWords(container.textContent, from, from + range.toString().length);
}
