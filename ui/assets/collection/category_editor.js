// Rename, merge, hide and add categories, move terms between them, or replace the list.

import { createForm } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { createAction, createDisclosure, createDropdown, createField, toOptions } from "./fields.js";

const ORIGINS = {
  proposed: "These were proposed by clustering the most frequent terms.",
  trained: "The model was trained on these.",
  listed: "Each finding has the closest of your categories, or none.",
};
const UNCATEGORISED = "";

/**
 * @param {Set<string>} openKeys
 * @param {Map<string, string>} drafts Typed text that has not been applied, by field.
 * @param {(endpoint: string, payload: object) => Promise<void>} update Throws if it is refused.
 */
export function renderCategoryEditor(taxonomy, openKeys, drafts, update) {
  const names = taxonomy.categories.map(({ name }) => name);
  const edit = (action, source, target = "") =>
    update("collection_edit_categories", { edit: { action, source, target } });

  // A term is a chip with a transparent dropdown over it, which lists where it can move.
  const renderTerm = ([key, label], category) => {
    const options = [...toOptions(names), [UNCATEGORISED, "No category"]];
    const dropdown = createDropdown(`Move ${label} to`, options, category, (target) =>
      edit("move", key, target),
    );
    return el("span", { class: "co-chip co-term" }, el("bdi", {}, label), dropdown);
  };
  const renderTerms = (terms, category) =>
    el(
      "div",
      { class: "co-chips" },
      terms.map((term) => renderTerm(term, category)),
    );

  const renderCategory = ({ name, hidden, terms }) => {
    const input = el("input", { value: name, maxlength: 100, "aria-label": `Name of ${name}`, dir: "auto" });
    input.addEventListener("change", () => edit("rename", name, input.value));
    const targets = [["", "Merge into…"], ...toOptions(names.filter((other) => other !== name))];
    return el(
      "li",
      { "data-hidden": hidden },
      input,
      renderTerms(terms, name),
      createDropdown(`Merge ${name} into`, targets, "", (target) => edit("merge", name, target)),
      createAction(hidden ? "Show" : "Hide", () => edit(hidden ? "show" : "hide", name), {
        "aria-label": `${hidden ? "Show" : "Hide"} ${name}`,
      }),
    );
  };

  const bindDraft = (key, control, initial) => {
    control.value = drafts.get(key) ?? initial;
    control.addEventListener("input", () => drafts.set(key, control.value));
    return control;
  };
  const newCategory = bindDraft("new", el("input", { placeholder: "name: description", required: true }), "");
  const list = bindDraft("list", el("textarea", { rows: 6, required: true }), taxonomy.text);
  const createSubmit = (label) => el("button", { class: "al-button" }, label);
  const uncategorised = taxonomy.uncategorised_terms;

  return createDisclosure(
    openKeys,
    "category-editor",
    "Edit the categories",
    el(
      "p",
      { class: "al-muted co-note" },
      `${ORIGINS[taxonomy.origin]} Click a term to move it. Nothing is predicted again.`,
    ),
    el(
      "ul",
      { class: "co-categories" },
      taxonomy.categories.map(renderCategory),
      uncategorised.length > 0 &&
        el("li", {}, el("i", {}, "No category"), renderTerms(uncategorised, UNCATEGORISED)),
    ),
    createForm(
      { class: "co-row" },
      () => edit("add", "", newCategory.value),
      createField("A new category", newCategory),
      createSubmit("Add"),
    ),
    createForm(
      { class: "co-row co-list" },
      () => update("collection_set_categories", { text: list.value }),
      createField("Or replace them all with a list, one a line", list),
      createSubmit("Use this list"),
      createAction("Start again from the proposal", () =>
        update("collection_set_categories", { text: null }),
      ),
    ),
  );
}
