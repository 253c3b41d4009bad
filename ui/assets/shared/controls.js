// Controls for the pages that scripts render. controls.css styles them inside `.ed-page`.

import { el } from "./dom.js";

/**
 * @param {number} count
 * @param {string} singular
 */
export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;

/**
 * Wrap `action` so that calls are ignored until the promise of the previous call has settled.
 * @param {() => unknown} action
 */
function ignoreWhileRunning(action) {
  let isRunning = false;
  return async () => {
    if (isRunning) return;
    const result = action();
    if (!(result instanceof Promise)) return;
    isRunning = true;
    await result.finally(() => {
      isRunning = false;
    });
  };
}

/**
 * A double click runs `action` once unless `repeatable` is set, because the second click would
 * act on whatever the first one rendered under the pointer.
 * @param {string | Node} label
 * @param {() => unknown} action
 * @param {{key?: string, repeatable?: boolean, [attribute: string]: any}} [options]
 */
export function createButton(label, action, { key, repeatable, ...attributes } = {}) {
  const button = /** @type {HTMLButtonElement} */ (
    el("button", { type: "button", class: "ed-button", ...attributes }, label)
  );
  if (key) button.append(el("kbd", { "aria-hidden": "true" }, key));
  // A click does not move the focus, so that Enter still saves the post.
  button.addEventListener("mousedown", (event) => event.preventDefault());
  const runAction = ignoreWhileRunning(action);
  button.addEventListener("click", ({ detail }) => (repeatable || detail <= 1) && runAction());
  return button;
}

/**
 * A form that ignores a double click on its button, and submissions while `onSubmit` is running.
 * @param {Record<string, any>} attributes
 * @param {() => unknown} onSubmit
 * @param {...any} children
 */
export function createForm(attributes, onSubmit, ...children) {
  const form = /** @type {HTMLFormElement} */ (el("form", attributes, ...children));
  const submit = ignoreWhileRunning(onSubmit);
  form.addEventListener("click", (event) => {
    const { target, detail } = event;
    if (detail > 1 && target instanceof HTMLButtonElement) event.preventDefault();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return form;
}

/** @param {Record<string, any>} attributes */
export const createInput = (attributes) =>
  /** @type {HTMLInputElement} */ (el("input", { class: "ed-field", ...attributes }));

/**
 * @param {string} label
 * @param {(value: string) => unknown} [onChange]
 */
export function createSelect(label, onChange) {
  const select = /** @type {HTMLSelectElement} */ (el("select", { class: "ed-field", "aria-label": label }));
  select.addEventListener("change", () => onChange?.(select.value));
  return select;
}

/**
 * Replace the options of `select`, and select `value` if it is among them.
 * @param {HTMLSelectElement} select
 * @param {string[][]} options Pairs of value and label.
 */
export function setOptions(select, options, value = select.value) {
  select.replaceChildren(...options.map(([optionValue, label]) => new Option(label, optionValue)));
  if (options.some(([optionValue]) => optionValue === value)) select.value = value;
}

/** @param {string} text */
export const createTag = (text, kind = "plain") => el("span", { class: "ed-tag", "data-kind": kind }, text);

/**
 * @param {string} title
 * @param {...any} children
 */
export const createPlaceholder = (title, ...children) =>
  el("div", { class: "ed-placeholder" }, el("strong", {}, title), ...children);

/** @param {string} text */
export const createParagraph = (text) => el("p", {}, text);

/**
 * @param {any} message Text or nodes.
 * @param {...any} buttons
 */
export const createAlert = (message, ...buttons) =>
  el("div", { class: "al-notice ed-alert" }, el("p", {}, message), buttons);

/** @param {HTMLElement} element */
export const isVisible = (element) => element.offsetParent !== null;
