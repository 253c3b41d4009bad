// A project's settings form. It is rendered from the server's list of fields, keeps unsaved
// changes as a draft, and sends only the changed fields, each with the value that it replaces.

import {
  createAlert,
  createButton,
  createForm,
  createInput,
  createPlaceholder,
  createSelect,
  setOptions,
} from "../shared/controls.js";
import { el, watchValue } from "../shared/dom.js";
import { DraftStore } from "../shared/drafts.js";
import { ApiError, callServer, describeError } from "../shared/rpc.js";

/**
 * @typedef {object} FormField
 * @property {string} name
 * @property {string} label
 * @property {"text" | "number" | "select" | "checkbox"} kind
 * @property {string} section
 * @property {string} help
 * @property {string[][]} options Pairs of value and label, for a select.
 */

/** @param {FormField} field */
function createControl({ name, label, kind, options }) {
  const attributes = { name, "aria-label": label };
  if (kind === "checkbox") return createInput({ ...attributes, type: "checkbox", class: null });
  if (kind === "number") return createInput({ ...attributes, type: "number", step: "any", required: true });
  if (kind === "text") return el("textarea", { ...attributes, class: "ed-field", dir: "auto" });
  const select = createSelect(label);
  setOptions(select, options);
  return select;
}

function readControl(control) {
  if (control.type === "checkbox") return control.checked;
  return control.type === "number" && control.value ? Number(control.value) : control.value;
}

function writeControl(control, value) {
  if (readControl(control) === value) return; // Assigning would move the caret.
  control[control.type === "checkbox" ? "checked" : "value"] = value;
}

class SettingsForm {
  /** @type {FormField[]} */
  #fields;
  #drafts;
  #defaultGuidelines;
  #storedValues;
  /** @type {Record<string, {base: any, value: any}>} The unsaved fields, by name. */
  #changes;
  #controls = new Map();
  #status = el("span", { class: "st-status", role: "status" });
  #errorBanner = el("div", { role: "alert" });
  #discardButton = createButton("Discard changes", () => {
    this.#errorBanner.replaceChildren();
    this.#setChanges({});
  });

  constructor({ project, user, fields, values, default_guidelines }) {
    this.project = project;
    this.#fields = fields;
    this.#defaultGuidelines = default_guidelines;
    this.#drafts = new DraftStore(`settings ${user}`);
    this.#changes = this.#drafts.load(project) ?? {};
    const sectionNames = [...new Set(this.#fields.map(({ section }) => section))];
    const createSection = (sectionName) => {
      const sectionFields = this.#fields.filter(({ section }) => section === sectionName);
      const rows = sectionFields.map((field) => this.#createField(field));
      return el("section", { class: "al-card st-section" }, el("h3", {}, sectionName), rows);
    };
    const saveButton = el("button", { class: "ed-button ed-primary" }, "Save settings");
    this.element = createForm(
      { class: "st-form" },
      () => this.#save(),
      el("div", { class: "st-sections" }, sectionNames.map(createSection)),
      this.#errorBanner,
      el("div", { class: "st-actions" }, saveButton, this.#discardButton, this.#status),
    );
    this.setStoredValues(values);
  }

  /** Show the server's `values` in every field that has no unsaved change. */
  setStoredValues(values) {
    this.#storedValues = values;
    const changes = Object.entries(this.#changes);
    this.#setChanges(Object.fromEntries(changes.filter(([name, { value }]) => value !== values[name])));
  }

  /** @param {FormField} field */
  #createField(field) {
    const { name, label, kind, help } = field;
    const control = createControl(field);
    this.#controls.set(name, control);
    control.addEventListener("input", () => {
      const { [name]: previous, ...otherChanges } = this.#changes;
      const change = { base: this.#storedValues[name], ...previous, value: readControl(control) };
      const isChanged = change.value !== this.#storedValues[name];
      this.#setChanges(isChanged ? { ...otherChanges, [name]: change } : otherChanges);
    });
    const helpText = help && el("small", { class: "al-muted" }, help);
    return el("label", { class: "st-field", "data-kind": kind }, el("b", {}, label), control, helpText);
  }

  #setChanges(changes) {
    this.#changes = changes;
    const hasChanges = Object.keys(changes).length > 0;
    if (hasChanges) this.#drafts.save(this.project, changes);
    else this.#drafts.discard(this.project);
    for (const [name, control] of this.#controls) {
      writeControl(control, name in changes ? changes[name].value : this.#storedValues[name]);
    }
    const scheme = this.#controls.get("scheme").value;
    this.#controls.get("guidelines").placeholder = this.#defaultGuidelines[scheme] ?? "";
    this.#discardButton.hidden = !hasChanges;
    this.#status.dataset.unsaved = String(hasChanges);
    this.#status.textContent = hasChanges ? "Unsaved changes" : "";
  }

  async #save() {
    const sentChanges = this.#changes;
    try {
      const { values } = await callServer("data_save_settings", {
        project: this.project,
        changes: sentChanges,
      });
      // A field that was edited again during the request is now based on the saved value.
      const laterChanges = Object.entries(this.#changes)
        .filter(([name, change]) => change !== sentChanges[name])
        .map(([name, change]) => [name, name in sentChanges ? { ...change, base: values[name] } : change]);
      this.#changes = Object.fromEntries(laterChanges);
      this.#errorBanner.replaceChildren();
      this.setStoredValues(values);
      if (!laterChanges.length) this.#status.textContent = "The settings are saved.";
    } catch (error) {
      const isConflict = error instanceof ApiError && error.code === "conflict";
      const alert = isConflict ? await this.#createConflictAlert().catch(() => null) : null;
      this.#errorBanner.replaceChildren(alert ?? createAlert(describeError(error)));
    }
  }

  /** Show the other user's values, and offer to keep them or to overwrite them. */
  async #createConflictAlert() {
    const { values } = await callServer("data_get_settings", { project: this.project });
    this.setStoredValues(values);
    const fields = this.#fields.filter(
      ({ name }) => name in this.#changes && this.#changes[name].base !== values[name],
    );
    /** @param {FormField} field */
    const describeField = ({ name, label, options }) => {
      const value = options.find(([option]) => option === values[name])?.[1] ?? values[name];
      return el("span", { class: "st-conflict" }, el("b", {}, `${label}: `), el("bdi", {}, String(value)));
    };
    const overwrite = () => {
      for (const { name } of fields) if (this.#changes[name]) this.#changes[name].base = values[name];
      return this.#save();
    };
    const keepStoredValues = () => {
      const changes = Object.entries(this.#changes);
      this.#setChanges(
        Object.fromEntries(changes.filter(([name]) => fields.every((field) => field.name !== name))),
      );
      this.#errorBanner.replaceChildren();
    };
    return createAlert(
      [
        "Not saved. Someone else has saved these values since you began to edit:",
        ...fields.map(describeField),
      ],
      createButton("Overwrite them", overwrite),
      createButton("Keep them", keepStoredValues),
    );
  }
}

/** The component's value is `{project, requested_at}`, and changes whenever the tab is opened. */
export function mount(component) {
  const page = el("div", { class: "ed-page st-page" });
  component.element.replaceChildren(page);
  let form = null;
  let latestRequest;
  watchValue(component, async (value) => {
    const project = value?.project;
    if (!form || project !== form.project) {
      form = null;
      page.replaceChildren(createPlaceholder(value && !project ? "No project yet" : "Loading the settings…"));
    }
    const request = project && callServer("data_get_settings", { project });
    latestRequest = request;
    try {
      const reply = await request;
      if (!reply || request !== latestRequest) return;
      if (form) return form.setStoredValues(reply.values);
      form = new SettingsForm(reply);
      page.replaceChildren(form.element);
    } catch (error) {
      if (request === latestRequest && !form) page.replaceChildren(createAlert(describeError(error)));
    }
  });
}
