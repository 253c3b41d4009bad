// A post with its aspects, opinions and implicit aspects, and its image with the overlay.

import { el, formatPercent, POLARITIES } from "./dom.js";
import { highlightSpans } from "./highlight.js";
import { createImageView, isPictured } from "./overlay.js";

const MIN_IMAGE_SHIFT = 0.02; // A smaller change of probability is not reported.
const MIN_IMAGE_SENTIMENT_PROBABILITY = 0.6; // Below it, the image's sentiment is "unsure".

/** @typedef {Record<string, number>} ByPolarity */

/** @param {string} [polarity] */
export function renderPolarity(polarity, label = polarity ?? "not judged") {
  return el("span", { class: "al-verdict", "data-polarity": polarity ?? "none" }, label);
}

/** @param {ByPolarity} probabilities */
export function renderProbabilities(probabilities) {
  const segments = POLARITIES.map((polarity) =>
    el("span", { "data-polarity": polarity, style: `flex-grow: ${probabilities[polarity]}` }),
  );
  const figures = POLARITIES.map((polarity) =>
    el(
      "span",
      { "data-polarity": polarity },
      `${polarity} `,
      el("b", {}, formatPercent(probabilities[polarity])),
    ),
  );
  return el(
    "div",
    { class: "al-probabilities" },
    el("div", { class: "al-bar", "aria-hidden": "true" }, segments),
    el("div", { class: "al-figures" }, figures),
  );
}

/** @param {ByPolarity} values */
function findTopPolarity(values) {
  return POLARITIES.reduce((best, polarity) => (values[polarity] > values[best] ? polarity : best));
}

/**
 * The image's effect on an aspect's probabilities, or null if there is none.
 * @param {ByPolarity} [shift]
 */
export function renderImageShift(shift) {
  if (!shift || Object.values(shift).every((value) => Math.abs(value) < MIN_IMAGE_SHIFT)) return null;
  const polarity = findTopPolarity(shift);
  const message = `The picture moved this ${(shift[polarity] * 100).toFixed(1)} points towards ${polarity}.`;
  return el("div", { class: "al-shift al-muted" }, message);
}

/**
 * @param {any} span An aspect or an implicit aspect.
 * @param {(string | false | undefined)[]} tags
 * @param {...any} details
 */
function renderCard(span, tags, ...details) {
  const tagElements = tags.filter(Boolean).map((tag) => el("small", { class: "al-tag" }, el("bdi", {}, tag)));
  return el(
    "div",
    { class: "al-aspect-card", "data-polarity": span.polarity ?? "none", role: "button", tabindex: 0 },
    el(
      "div",
      { class: "al-heading" },
      el("span", {}, el("bdi", { class: "al-name" }, span.text), tagElements),
      renderPolarity(span.polarity),
    ),
    ...details,
  );
}

/**
 * @param {any} aspect
 * @param {boolean} compact
 */
function renderAspectCard(aspect, compact) {
  const opinions = (aspect.opinions ?? []).map(({ text, polarity }) =>
    el("bdi", { class: "al-opinion", "data-polarity": polarity ?? "none" }, text),
  );
  return renderCard(
    aspect,
    [aspect.isSelection && "your selection", aspect.aspect_type, aspect.category],
    opinions.length > 0 &&
      el("div", { class: "al-opinions" }, el("span", { class: "al-muted" }, "Opinion words"), opinions),
    aspect.probabilities && renderProbabilities(aspect.probabilities),
    !compact && renderImageShift(aspect.picture_shift),
  );
}

/**
 * @param {any} implicitAspect
 * @param {boolean} compact
 */
function renderImplicitCard(implicitAspect, compact) {
  const note = el("div", { class: "al-note al-muted" }, "These words judge something that they do not name.");
  return renderCard(implicitAspect, ["implicit", implicitAspect.category], !compact && note);
}

/** @param {ByPolarity} probabilities */
function renderImageSentiment(probabilities) {
  const polarity = findTopPolarity(probabilities);
  const isConfident = probabilities[polarity] >= MIN_IMAGE_SENTIMENT_PROBABILITY;
  return el(
    "div",
    { class: "al-mood" },
    el(
      "div",
      { class: "al-heading" },
      el("span", {}, "The picture's own mood"),
      isConfident ? renderPolarity(polarity) : renderPolarity(undefined, "unsure"),
    ),
    renderProbabilities(probabilities),
  );
}

/**
 * Render `record`, whose `picture` is a URL, into `element`.
 * @param {HTMLElement} element
 * @param {any} record
 * @param {{compact?: boolean, selected?: number}} [options] `selected` is the index of the card to
 *   select first. Aspects come before implicit aspects.
 */
export function renderPost(element, record, { compact = false, selected = -1 } = {}) {
  if (!record) return element.replaceChildren();
  const aspects = record.aspects ?? [];
  const implicitAspects = record.implicit_aspects ?? [];
  // An underline's `owner` is the index of its card.
  const underlines = [
    ...aspects.flatMap(({ opinions }, owner) =>
      (opinions ?? []).map((span) => ({ ...span, kind: "opinion", owner })),
    ),
    ...implicitAspects.map((span, index) => ({ ...span, kind: "implicit", owner: aspects.length + index })),
  ];
  const text = el("div");
  const marks = highlightSpans(text, record.text, aspects, underlines);
  const cards = [
    ...aspects.map((aspect) => renderAspectCard(aspect, compact)),
    ...implicitAspects.map((span) => renderImplicitCard(span, compact)),
  ];
  const imageView = createImageView();
  imageView.setImage(record.picture ?? null);

  /** @param {number} selectedIndex */
  function selectCard(selectedIndex) {
    for (const group of [marks, cards]) {
      group.forEach((item, index) => {
        item.classList.toggle("al-selected", index === selectedIndex);
      });
    }
    for (const run of text.querySelectorAll("[data-owner]")) {
      run.classList.toggle("al-selected", run.matches(`[data-owner="${selectedIndex}"]`));
    }
    imageView.showAspect(aspects[selectedIndex]);
  }
  for (const group of [marks, cards]) {
    group.forEach((item, index) => {
      for (const type of ["pointerenter", "click", "focus"])
        item.addEventListener(type, () => selectCard(index));
    });
  }
  const selectionIndex = selected >= 0 ? selected : aspects.findIndex((aspect) => aspect.isSelection);
  selectCard(selectionIndex >= 0 ? selectionIndex : Math.max(0, aspects.findIndex(isPictured)));

  const notices = [record.error, record.warning].filter(Boolean);
  const isEmpty = record.aspects && !cards.length && !record.error;
  const imageSentiment = !compact && record.picture_mood && renderImageSentiment(record.picture_mood);
  element.replaceChildren(
    el(
      "article",
      { class: compact ? "al-post al-compact" : "al-post" },
      notices.map((notice) => el("p", { class: "al-notice", role: "status" }, notice)),
      text,
      isEmpty && el("p", { class: "al-empty al-muted" }, "No aspects were found in this post."),
      el(
        "div",
        { class: "al-details" },
        record.picture && imageView.element,
        el("div", { class: "al-aspects" }, cards, imageSentiment),
      ),
    ),
  );
}
