// A row under the text for each aspect and implicit aspect, with a control for each labelled field.

import { createButton, createTag } from "../shared/controls.js";
import { el, formatPercent, POLARITIES, SIGNS } from "../shared/dom.js";
import { describeImageLabel } from "./annotation.js";

/** @import { Editor } from "./editor.js" */
/** @import { Polarity, Span } from "./types.js" */

/** @type {(editor: Editor, span: Span, polarity: Polarity) => HTMLElement} */
function createPolarityButton(editor, span, polarity) {
  const sign = el("b", { "aria-hidden": "true" }, SIGNS[polarity]);
  const setPolarity = () => editor.edit((draft) => draft.setPolarity(span, polarity));
  const button = createButton(sign, setPolarity, {
    class: "ed-choice",
    "data-polarity": polarity,
    "aria-label": `${span.text}: ${polarity}`,
    "aria-pressed": String(span.polarity === polarity),
  });
  button.append(el("span", {}, polarity));
  const probability = span.probabilities?.[polarity];
  if (probability !== undefined) button.append(el("small", {}, formatPercent(probability)));
  return button;
}

/** @type {(editor: Editor, span: Span, label: string) => HTMLElement} */
const createRemoveButton = (editor, span, label) =>
  createButton("×", () => editor.edit((draft) => draft.remove(span)), {
    class: "ed-remove",
    "aria-label": label,
  });

/** @type {(editor: Editor, opinion: Span) => HTMLElement} */
function createOpinionChip(editor, opinion) {
  const polarityIndex = POLARITIES.indexOf(opinion.polarity);
  const polarity = POLARITIES[(polarityIndex + 1) % POLARITIES.length];
  const cyclePolarity = () => editor.edit((draft) => draft.update(opinion, { polarity }));
  return el(
    "span",
    {
      class: "ed-opinion-chip",
      "data-polarity": opinion.polarity ?? "none",
      "aria-current": String(opinion.spanId === editor.draft.selected?.spanId),
    },
    createButton(SIGNS[opinion.polarity] ?? "?", cyclePolarity, {
      class: "ed-opinion-sign",
      repeatable: true,
      title: "Change this opinion's polarity",
      "aria-label": `Opinion ${opinion.text} is ${opinion.polarity ?? "not judged"}`,
    }),
    createButton(opinion.text, () => editor.edit((draft) => draft.select(opinion)), {
      class: "ed-opinion-text",
      dir: "auto",
    }),
    createRemoveButton(editor, opinion, `Remove opinion ${opinion.text}`),
  );
}

/**
 * The controls of the optional fields. There are none in a project that labels only polarity.
 * @type {(editor: Editor, span: Span) => HTMLElement[]}
 */
function createFieldControls(editor, span) {
  const { draft } = editor;
  const createFieldButton = (text, label, action) =>
    createButton(el("bdi", {}, text), action, { class: "ed-field-button", "aria-label": label });
  const controls = [];
  if (span.kind === "aspect" && draft.hasField("aspect_type")) {
    const toggleType = () => editor.toggleAspectType(span);
    controls.push(createFieldButton(span.aspect_type ?? "No type", `Type of ${span.text}`, toggleType));
  }
  if (draft.hasField("category")) {
    const openPicker = () => editor.openCategoryPicker(span);
    const text = `${span.category ?? "No category"} ▾`;
    controls.push(createFieldButton(text, `Category of ${span.text}`, openPicker));
  }
  if (span.kind === "aspect" && draft.hasField("opinions")) {
    const openPicker = () => editor.openOpinionPicker(span);
    controls.push(
      ...span.opinions.map((opinion) => createOpinionChip(editor, opinion)),
      createFieldButton("+ Opinion", `Link an opinion to ${span.text}`, openPicker),
    );
  }
  return controls;
}

/** @type {(editor: Editor, span: Span, isCurrent: boolean) => HTMLElement} */
function createRow(editor, span, isCurrent) {
  const select = () => editor.edit((draft) => draft.select(span));
  const tagText = span.kind === "implicit" ? "implicit" : describeImageLabel(span);
  const polarityButtons = POLARITIES.map((polarity) => createPolarityButton(editor, span, polarity));
  const fieldControls = createFieldControls(editor, span);
  return el(
    "li",
    { class: "ed-row", "aria-current": String(isCurrent) },
    createButton(span.text, select, { class: "ed-row-name", dir: "auto" }),
    tagText && createTag(tagText),
    el("div", { class: "ed-choices" }, polarityButtons),
    createRemoveButton(editor, span, `Remove ${span.text}`),
    fieldControls.length > 0 && el("div", { class: "ed-row-fields" }, fieldControls),
  );
}

/** @param {Editor} editor */
export function createSpanRows(editor) {
  const { draft } = editor;
  const current = draft.selectedParent;
  const rows = draft.spans.map((span) => createRow(editor, span, span === current));
  if (!draft.aspects.length) {
    const advice = "No aspect is marked. Drag over words or tap one to add it, or save as it is.";
    rows.push(el("li", { class: "ed-no-rows" }, advice));
  }
  if (draft.hasField("implicit_aspects")) {
    const button = createButton("+ Implicit aspect", () => editor.openImplicitPicker(), {
      class: "ed-field-button",
      "aria-label": "Add an implicit aspect",
    });
    rows.push(el("li", { class: "ed-no-rows" }, button));
  }
  return rows;
}
