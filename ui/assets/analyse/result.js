// The Analyse page's result: the post view, with hints and "Correct this".

import { createAlert, createButton } from "../shared/controls.js";
import { el, openTab } from "../shared/dom.js";
import { renderPost } from "../shared/post_view.js";
import { getElementSelection } from "../shared/text_selection.js";

const SELECTION_HINT = "Click or select any word to ask about it.";
const OVERLAY_HINT =
  " Point at an aspect to see where the model looked. " +
  "It identifies nobody: a name points at people, not at that person.";

/** @param {any} record */
function openInEditor(record) {
  Object.assign(window, { aspectlensCorrect: record });
  dispatchEvent(new Event("aspectlens:correct"));
  openTab("annotate");
}

/**
 * `aspects` with `selected` in place of those that it overlaps.
 * @param {any[]} aspects
 * @param {any} selected
 */
function insertSelection(aspects, selected) {
  const others = aspects.filter(({ start, end }) => end <= selected.start || selected.end <= start);
  return [...others, { ...selected, isSelection: true }].sort((left, right) => left.start - right.start);
}

export class ResultView {
  #status = el("p", { class: "analyse-status al-muted", role: "status" }, "Loading the model…");
  element = el(
    "section",
    { id: "analyse-result", class: "al-card al-result", "aria-label": "Result" },
    this.#status,
  );
  #correctButton = createButton("Correct this", () => openInEditor(this.#record));
  #record = null;
  #onSelectSpan;

  /** @param {(span: {start: number, end: number}, text: string) => void} onSelectSpan */
  constructor(onSelectSpan) {
    this.#onSelectSpan = onSelectSpan;
  }

  /** @param {boolean} isStale Whether the inputs have changed since the result was computed. */
  setStale(isStale) {
    this.element.ariaBusy = String(isStale);
    this.#correctButton.disabled = isStale;
  }

  /** @param {string} message */
  showProgress(message) {
    this.#status.textContent = message;
  }

  /**
   * @param {any} record
   * @param {any} [selectedAspect]
   */
  showRecord(record, selectedAspect) {
    this.#record = record;
    const aspects = selectedAspect ? insertSelection(record.aspects, selectedAspect) : record.aspects;
    const post = el("div");
    renderPost(post, { ...record, aspects });
    const text = post.querySelector(".al-text");
    text.addEventListener("click", ({ target }) => {
      const isClickOnAspect = getSelection().isCollapsed && /** @type {Element} */ (target).closest("mark");
      const span = !isClickOnAspect && getElementSelection(text);
      if (span) this.#onSelectSpan(span, record.text);
    });
    const hasOverlay = record.picture && aspects.some((aspect) => aspect.attention);
    const hints = el("p", { class: "al-muted" }, SELECTION_HINT, hasOverlay && OVERLAY_HINT);
    this.#replaceContent(post, el("div", { class: "analyse-footer" }, hints, this.#correctButton));
  }

  /**
   * @param {string} message
   * @param {(() => void) | null} onRetry
   */
  showError(message, onRetry) {
    const alert = createAlert(message, onRetry && createButton("Try again", onRetry));
    alert.role = "alert";
    this.#replaceContent(alert);
  }

  showPlaceholder() {
    this.#replaceContent(
      el("p", { class: "analyse-placeholder al-muted" }, "Type a post to see its aspects."),
    );
  }

  /** @param {...HTMLElement} children */
  #replaceContent(...children) {
    this.#status.textContent = "";
    this.element.replaceChildren(this.#status, ...children);
    this.setStale(false);
  }
}
