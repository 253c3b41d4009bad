// The editor's key bindings, and their legend.

import { isVisible } from "../shared/controls.js";
import { el } from "../shared/dom.js";

/** @import { Editor } from "./editor.js" */

const ARROW_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** @type {Record<string, (editor: Editor, event: KeyboardEvent) => unknown>} */
const BINDINGS = {
  Enter: (editor) => editor.save(),
  1: (editor) => editor.setPolarity("negative"),
  2: (editor) => editor.setPolarity("neutral"),
  3: (editor) => editor.setPolarity("positive"),
  " ": (editor) => editor.setPolarity(null),
  Delete: (editor) => editor.removeSelected(),
  Backspace: (editor) => editor.removeSelected(),
  Escape: (editor) => editor.cancel(),
  o: (editor) => editor.openOpinionPicker(),
  j: (editor) => editor.selectNextOpinion(),
  i: (editor) => editor.openImplicitPicker(),
  k: (editor) => editor.openCategoryPicker(),
  t: (editor) => editor.toggleAspectType(),
  b: (editor) => editor.imagePane.toggleBoxMode("replace"),
  a: (editor) => editor.imagePane.toggleBoxMode("add"),
  n: (editor) => editor.imagePane.toggleNotPictured(),
  c: (editor) => editor.imagePane.clearBox(),
  e: (editor) => editor.imagePane.toggleEnlarged(),
  w: (editor) => editor.toggleSnap(),
  z: (editor, { shiftKey }) => editor.edit((draft) => (shiftKey ? draft.redo() : draft.undo())),
  y: (editor) => editor.edit((draft) => draft.redo()),
  s: (editor) => editor.skip(),
  f: (editor) => editor.openFlagForm(),
  p: (editor) => editor.goBack(),
};

/** @type {[keys: string[], description: string, requiredFeature?: string][]} */
const LEGEND = [
  [["Enter"], "Save"],
  [["1", "2", "3"], "Negative, neutral, positive"],
  [["Tab"], "Next aspect"],
  [["Del"], "Remove the selection"],
  [["←", "→"], "Previous or next word"],
  [["Space"], "Mark the word"],
  [["Shift", "←→"], "Move the end"],
  [["Ctrl", "Shift", "←→"], "Move the start"],
  [["O"], "Link an opinion", "opinions"],
  [["J"], "Next opinion of the aspect", "opinions"],
  [["I"], "Add an implicit aspect", "implicit_aspects"],
  [["K"], "Choose the category", "category"],
  [["T"], "Entity or term", "aspect_type"],
  [["W"], "Snap to words on or off"],
  [["B"], "Box: arrows move, Shift sizes"],
  [["N"], "Not pictured"],
  [["Z", "Y"], "Undo, redo"],
  [["S"], "Skip", "skip"],
  [["F"], "Flag with a comment", "flag"],
  [["P"], "Previous post", "back"],
  [["Esc"], "Deselect, and release Tab"],
];

/** @param {string[]} features The labelled fields, and any of "skip", "flag" and "back". */
export function createLegendRows(features) {
  return LEGEND.filter(([, , feature]) => !feature || features.includes(feature)).map(([keys, description]) =>
    el("li", {}, el("span", {}, description), ...keys.map((key) => el("kbd", {}, key))),
  );
}

/**
 * The key's character. On AZERTY and non-Latin layouts, that of the same key on a US layout.
 * @param {KeyboardEvent} event
 */
function getKeyName({ key, code }) {
  if (key.length > 1) return key;
  return (/^[a-z0-9 ]$/i.test(key) ? key : code.replace(/^(Digit|Key)/, "")).toLowerCase();
}

/** @type {(editor: Editor, event: KeyboardEvent, directions: number[]) => (() => void) | null} */
function getArrowAction(editor, event, [directionX, directionY]) {
  const { draft, imagePane, snap } = editor;
  if (imagePane.boxMode) return () => imagePane.stepBox(directionX, directionY, event.shiftKey);
  if (directionY) return null; // Up and down scroll the page.
  const direction = editor.textBox.element.matches(":dir(rtl)") ? -directionX : directionX;
  const edge = event.ctrlKey || event.metaKey ? "start" : "end";
  const moveEdge = () => draft.moveEdge(edge, direction, snap);
  if (!editor.wordPicker) {
    return () => editor.edit(event.shiftKey ? moveEdge : () => draft.selectNextWord(direction, snap));
  }
  return () => {
    if (event.shiftKey && draft.cursor) moveEdge();
    else draft.moveCursor(direction, snap);
    editor.render();
  };
}

/**
 * The action for a key press, or null if the browser should handle it.
 * @type {(editor: Editor, event: KeyboardEvent) => (() => unknown) | null}
 */
function getAction(editor, event) {
  const { draft, picker } = editor;
  const name = getKeyName(event);
  const isCommand = event.ctrlKey || event.metaKey;
  const control = /** @type {Element} */ (event.target).closest("button, a, summary, [role=button]");
  const isCurrentTab = control?.matches("[role=tab][aria-selected=true]");
  if (control && !isCurrentTab && ["Enter", " ", "Tab"].includes(name)) return null;
  if (!draft) return name === "p" && !isCommand ? () => editor.goBack() : null;

  if (name in ARROW_DIRECTIONS && (event.shiftKey || !isCommand)) {
    return getArrowAction(editor, event, ARROW_DIRECTIONS[name]);
  }
  // A held key must not save or skip a series of posts, nor pick with the key that opened a picker.
  if (event.repeat && (picker || ["Enter", "s", "o", "i", "k"].includes(name))) return () => {};
  if (picker && !isCommand && name !== "Escape") {
    return name.length === 1 || name === "Enter" ? () => picker.pickKey(name, event.shiftKey) : null;
  }
  if (isCommand && !["z", "y", "Enter"].includes(name)) return null;
  if (name === "Tab") {
    const hasTarget = (draft.selected || draft.cursor) && draft.spans.length > 0;
    return hasTarget ? () => editor.edit(() => draft.selectNextSpan(event.shiftKey ? -1 : 1)) : null;
  }
  return Object.hasOwn(BINDINGS, name) ? () => BINDINGS[name](editor, event) : null;
}

/** @param {Editor} editor */
export function bindKeys(editor) {
  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    const target = /** @type {Element} */ (event.target);
    const isTyping = target.closest?.("input, textarea, select, [contenteditable], dialog");
    if (isTyping || event.altKey || !isVisible(editor.element)) return;
    const action = getAction(editor, event);
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }
  document.addEventListener("keydown", onKeyDown, { capture: true });
}
