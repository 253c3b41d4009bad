import { el } from "./dom.js";

/** @typedef {{start: number, end: number, polarity?: string}} Span Offsets count code points. */
/** @typedef {Span & {kind?: "opinion" | "implicit", owner?: number, className?: string}} Underline */

/**
 * The characters from `start` to `end`, in runs, with a <span> for each underline that covers a run.
 * @param {string[]} characters
 * @param {number} start
 * @param {number} end
 * @param {Underline[]} underlines
 */
function renderRange(characters, start, end, underlines) {
  const overlapping = underlines.filter((span) => span.start < end && start < span.end);
  const innerEdges = overlapping.flatMap((span) => [span.start, span.end]);
  const edges = [...new Set([start, end, ...innerEdges.filter((edge) => start < edge && edge < end)])];
  edges.sort((left, right) => left - right);
  return edges.slice(1).map((runEnd, index) => {
    const text = characters.slice(edges[index], runEnd).join("");
    const covering = overlapping.filter((span) => span.start < runEnd && edges[index] < span.end);
    return covering.reduce((/** @type {Node | string} */ child, { className, kind, polarity, owner }) => {
      const attributes = {
        class: className ?? `al-${kind}`,
        "data-polarity": polarity ?? "none",
        "data-owner": owner,
      };
      return el("span", attributes, child);
    }, text);
  });
}

/**
 * Fill `container` with `text`, and return a <mark> for each of `aspects`. CSS draws the polarity
 * signs, so the container's textContent equals `text`.
 * @param {HTMLElement} container
 * @param {string} text
 * @param {Span[]} aspects Sorted and not overlapping.
 * @param {Underline[]} [underlines] They may overlap each other and the aspects.
 */
export function highlightSpans(container, text, aspects, underlines = []) {
  const characters = Array.from(text);
  const content = document.createDocumentFragment();
  let position = 0;
  const marks = aspects.map((aspect, index) => {
    const mark = el(
      "mark",
      { class: "al-aspect", "data-polarity": aspect.polarity ?? "none", "data-index": index },
      renderRange(characters, aspect.start, aspect.end, underlines),
    );
    content.append(...renderRange(characters, position, aspect.start, underlines), mark);
    position = aspect.end;
    return mark;
  });
  content.append(...renderRange(characters, position, characters.length, underlines));
  container.classList.add("al-text");
  container.dir = "auto";
  container.replaceChildren(content);
  return marks;
}
