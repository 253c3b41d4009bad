// Two-step edits. The first action opens a picker, and the second picks words or a category.

import { createButton } from "../shared/controls.js";
import { el } from "../shared/dom.js";

/** @import { Editor } from "./editor.js" */
/** @import { TextRange } from "./types.js" */

const WORD_KEYS = [..."abcdefghijklmnopqrstuvwxyz1234567890"];
const CATEGORY_KEYS = [..."123456789abcdefghijklmnopqrstuvwxyz"];
const NO_CATEGORY_KEY = "0";
const MAX_IMPLICIT_WORD_COUNT = 8;
const WORD_KEY_HELP = " Or type a word's letter; for several words, Shift with the first, then the last.";

/** Picks the words of an opinion for the selected aspect, or of an implicit aspect. */
export class WordPicker {
  #editor;
  #kind;
  /** @type {TextRange | null} The first word of a range that is being typed. */
  #firstWord = null;
  /** The offset that the hints stay centered on between the two keys of a range. */
  #hintOffset = 0;

  /**
   * @param {Editor} editor
   * @param {"opinion" | "implicit"} kind
   */
  constructor(editor, kind) {
    this.#editor = editor;
    this.#kind = kind;
    const subject =
      kind === "opinion"
        ? ["the words that evaluate ", el("b", {}, el("bdi", {}, editor.draft.selectedAspect.text))]
        : ["the words that carry the evaluation"];
    const keyHelp = el("span", { class: "ed-key-help" }, WORD_KEY_HELP);
    this.element = el(
      "div",
      { class: "ed-picker" },
      el("p", {}, "Tap or drag over ", subject, ".", keyHelp),
      createButton("Cancel", () => editor.closePicker(), { key: "Esc" }),
    );
  }

  /** @returns {Map<string, TextRange>} A key for each of the words around the cursor. */
  get hints() {
    const { cursor, selected, segments } = this.#editor.draft;
    const words = segments.getUnits(true);
    const offset = (this.#firstWord ? this.#hintOffset : (cursor ?? selected)?.start) ?? 0;
    const centerIndex = words.findLastIndex((word) => word.start <= offset);
    const lastStartIndex = words.length - WORD_KEYS.length;
    const startIndex = Math.max(Math.min(centerIndex - WORD_KEYS.length / 2, lastStartIndex), 0);
    const hintedWords = words.slice(startIndex, startIndex + WORD_KEYS.length);
    return new Map(hintedWords.map((word, index) => [WORD_KEYS[index], word]));
  }

  /** @type {(key: string, shiftKey: boolean) => void} */
  pickKey(key, shiftKey) {
    const { draft } = this.#editor;
    if (key === "Enter" || key === " ") {
      return draft.cursor ? this.pickRange(draft.cursor) : this.#editor.closePicker();
    }
    const word = this.hints.get(key);
    if (!word) return;
    if (this.#firstWord) {
      const { start, end } = this.#firstWord;
      return this.pickRange({ start: Math.min(start, word.start), end: Math.max(end, word.end) });
    }
    if (!shiftKey) return this.pickWord(word);
    this.#hintOffset = (draft.cursor ?? draft.selected)?.start;
    this.#firstWord = word;
    draft.cursor = word;
    this.#editor.render();
  }

  /**
   * An implicit aspect runs from `word` to the end of its clause.
   * @param {TextRange} word
   */
  pickWord(word) {
    const { segments } = this.#editor.draft;
    const isImplicit = this.#kind === "implicit";
    this.pickRange(isImplicit ? segments.extendToClauseEnd(word, MAX_IMPLICIT_WORD_COUNT) : word);
  }

  /** @param {TextRange} range */
  pickRange(range) {
    this.#editor.edit((draft) =>
      this.#kind === "opinion" ? draft.addOpinion(range) : draft.addImplicitAspect(range),
    );
  }
}

/** Picks the category of the selected aspect or implicit aspect. */
export class CategoryPicker {
  #editor;

  /** @param {Editor} editor */
  constructor(editor) {
    this.#editor = editor;
    const { config, selectedParent } = editor.draft;
    const createOption = (category, label, description, key) => {
      const button = createButton(el("bdi", {}, label), () => this.#pick(category), {
        class: "ed-category-option",
        "aria-label": label,
        "aria-pressed": String(category === (selectedParent.category ?? null)),
      });
      if (key) button.prepend(el("kbd", {}, key));
      if (description) button.append(el("small", { dir: "auto" }, description));
      return button;
    };
    const options = config.categories.map(({ name, description }, index) =>
      createOption(name, name, description, CATEGORY_KEYS[index]),
    );
    this.element = el(
      "div",
      { class: "ed-picker" },
      el("p", {}, "Choose the category of ", el("b", {}, el("bdi", {}, selectedParent.text)), "."),
      createButton("Cancel", () => editor.closePicker(), { key: "Esc" }),
      el("div", { class: "ed-categories" }, options, createOption(null, "None fits", "", NO_CATEGORY_KEY)),
    );
  }

  /** @type {(key: string, shiftKey: boolean) => void} */
  pickKey(key) {
    const category = this.#editor.draft.config.categories[CATEGORY_KEYS.indexOf(key)];
    if (category || key === NO_CATEGORY_KEY) this.#pick(category?.name ?? null);
    else if (key === "Enter") this.#editor.closePicker();
  }

  /** @param {string | null} category */
  #pick(category) {
    this.#editor.edit((draft) => draft.update(draft.selectedParent, { category }));
  }
}
