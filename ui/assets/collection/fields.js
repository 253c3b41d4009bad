// Labelled controls, in the style of the upload preview.

import { createButton } from "../shared/controls.js";
import { el } from "../shared/dom.js";

export const formatNumber = (number) => number.toLocaleString("en");

export const createNotice = (text) => el("p", { class: "al-notice", role: "status" }, text);

export const createAction = (label, action, attributes = {}) =>
  createButton(label, action, { class: "al-button", ...attributes });

export const createField = (label, control) =>
  el("label", { class: "co-field" }, el("bdi", {}, label), control);

/**
 * @param {string} label
 * @param {string[][]} options Pairs of value and label.
 * @param {string} value
 * @param {(value: string) => unknown} onChange
 */
export function createDropdown(label, options, value, onChange) {
  const select = el(
    "select",
    { "aria-label": label, onchange: () => onChange(select.value) },
    options.map(([key, text]) => new Option(text, key, false, key === value)),
  );
  return select;
}

export const createChoice = (label, options, value, onChange) =>
  createField(label, createDropdown(label, options, value, onChange));

/** Options whose labels are their values. */
export const toOptions = (names) => names.map((name) => [name, name]);

/**
 * A <details> that keeps its state over re-rendering.
 * @param {Set<string>} openKeys
 */
export function createDisclosure(openKeys, key, label, ...children) {
  const details = el("details", { open: openKeys.has(key) }, el("summary", {}, label), ...children);
  details.addEventListener("toggle", () => (details.open ? openKeys.add(key) : openKeys.delete(key)));
  return details;
}
