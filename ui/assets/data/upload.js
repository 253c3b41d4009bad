// The preview of an uploaded file: how it was read, the read options, and the submit button.

import { el, openTab, watchValue } from "../shared/dom.js";
import { highlightSpans } from "../shared/highlight.js";

const READ_OPTION_GROUPS = ["Columns", "Labels", "File"];
const SUPPORTED_INPUTS = [
  [
    "A spreadsheet",
    "CSV or Excel with a text column, and a picture column if you like. Add the pictures loose or as a zip.",
  ],
  [
    "A site's export",
    "An archive of X or Instagram, or JSON from Reddit, YouTube, Google or a scraper, also gzipped.",
  ],
  [
    "A data set",
    "Twitter-15/17, SemEval, ASTE, ACOS, ASQP, PyABSA, Parquet, or a zip of pictures with .txt files.",
  ],
  ["Another tool's export", "Label Studio, doccano, Prodigy, Argilla or spaCy."],
];

/**
 * @param {string[]} texts
 * @param {string} className
 */
export function createList(texts, className) {
  return (
    texts.length > 0 &&
    el(
      "ul",
      { class: className },
      texts.map((text) => el("li", {}, text)),
    )
  );
}

/**
 * @param {string} label
 * @param {[string, string][]} options Each value and its text.
 * @param {string} value
 * @param {(value: string) => void} onChange
 */
export function createSelect(label, options, value, onChange) {
  const select = el(
    "select",
    { "aria-label": label, onchange: (event) => onChange(event.target.value) },
    options.map(([key, name]) => el("option", { value: key, selected: key === value }, name)),
  );
  return el("label", { class: "dt-field" }, el("bdi", {}, label), select);
}

function createField({ key, label, value, options, is_required }, onChange) {
  if (!options) {
    const onchange = (event) => onChange(key, event.target.checked ? "yes" : "");
    const checkbox = el("input", { type: "checkbox", checked: Boolean(value), onchange });
    return el("label", { class: "dt-tick" }, checkbox, label);
  }
  const select = createSelect(label, options, value, (selected) => onChange(key, selected));
  select.classList.toggle("dt-required", is_required);
  return select;
}

function createPostRow({ id, text, aspects, implicit_aspects, picture, picture_name }) {
  const textElement = el("div");
  highlightSpans(textElement, text, aspects);
  const notes = [
    id && `id ${id}`,
    implicit_aspects?.length > 0 &&
      `implicit: ${implicit_aspects.map((span) => span.text.slice(0, 60)).join("; ")}`,
    picture_name && !picture && `${picture_name} is not usable`,
  ];
  return el(
    "li",
    {},
    picture && el("img", { src: picture, alt: "" }),
    el("div", {}, textElement, el("small", { class: "al-muted" }, notes.filter(Boolean).join(" · "))),
  );
}

function createPlaceholder() {
  const entries = SUPPORTED_INPUTS.flatMap(([kind, help]) => [
    el("dt", {}, kind),
    el("dd", { class: "al-muted" }, help),
  ]);
  return [el("h3", {}, "Drop a file to see what it holds"), el("dl", { class: "dt-welcome" }, entries)];
}

export function mount(component) {
  const card = el("section", { class: "al-card dt-card" });
  component.element.replaceChildren(card);
  let choices = {};
  let isExpanded = false;

  function changeReadOption(key, value) {
    // Another file, sheet or format has other columns and labels, and another file other sheets.
    if (["file", "sheet", "format"].includes(key)) {
      const isKept = (name) => !name.includes(":") && !(key === "file" && name === "sheet");
      choices = Object.fromEntries(Object.entries(choices).filter(([name]) => isKept(name)));
    }
    choices[key] = value;
    component.trigger("input", { choices });
  }

  function createReadOptions(fields) {
    const createGroup = (name) => {
      const controls = fields
        .filter((field) => field.group === name)
        .map((field) => createField(field, changeReadOption));
      return (
        controls.length > 0 &&
        el("fieldset", {}, el("legend", {}, name), el("div", { class: "dt-fields" }, controls))
      );
    };
    const ontoggle = (event) => {
      isExpanded = event.target.open;
    };
    const summary = el("summary", {}, "Change how it is read");
    return (
      fields.length > 0 &&
      el("details", { open: isExpanded, ontoggle }, summary, READ_OPTION_GROUPS.map(createGroup))
    );
  }

  function createFooter({ action, ready, fields }) {
    const setChoice = (key, value) => {
      choices[key] = value;
    };
    const onclick = (event) => event.detail < 2 && component.trigger("submit", { choices });
    return el(
      "div",
      { class: "dt-footer" },
      fields
        .filter((field) => !READ_OPTION_GROUPS.includes(field.group))
        .map((field) => createField(field, setChoice)),
      el("button", { class: "al-button al-primary", disabled: !ready, onclick }, action),
    );
  }

  watchValue(component, (preview) => {
    choices = { ...preview?.choices };
    isExpanded = Boolean(preview) && (isExpanded || !preview.ready);
    if (!preview) {
      card.replaceChildren(...createPlaceholder());
      return;
    }
    const annotateButton = el(
      "button",
      { class: "al-button", onclick: () => openTab("annotate") },
      "Go to Annotate",
    );
    const parts = [
      preview.headline &&
        el("h3", { class: preview.action ? null : "dt-done", role: "status" }, preview.headline),
      preview.error && el("p", { class: "al-notice", role: "alert" }, preview.error),
      createList(preview.details, "dt-details al-muted"),
      createList(preview.issues, "dt-issues"),
      preview.posts.length > 0 && el("ul", { class: "dt-posts" }, preview.posts.map(createPostRow)),
      createReadOptions(preview.fields),
      preview.action && createFooter(preview),
      !preview.action && preview.ready && el("p", {}, annotateButton),
    ];
    card.replaceChildren(...parts.filter(Boolean));
  });
}
