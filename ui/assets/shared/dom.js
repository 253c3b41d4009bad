// DOM helpers and constants that every view shares.

export const POLARITIES = ["negative", "neutral", "positive"];
/** @type {Record<string, string>} */
export const SIGNS = { negative: "−", neutral: "=", positive: "+" };

/**
 * Create an element. String children become text nodes, so a post's text is never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, any>} attributes Names that start with "on" are event listeners.
 * @param {...any} children Arrays are flattened; null, undefined, false and "" are dropped.
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

/** @param {number} fraction */
export function formatPercent(fraction) {
  return `${Math.round(fraction * 100)}%`;
}

/** @param {string} name */
export function openTab(name) {
  const button = document.getElementById(`page-${name}-button`);
  if (button) button.click();
  else requestAnimationFrame(() => openTab(name)); // Gradio has not rendered it yet.
}

/**
 * Call `render` with a component's value now and whenever it changes.
 * @param {{props: any, watch: (name: string, callback: () => void) => void}} component
 * @param {(value: any) => void} render
 */
export function watchValue({ props, watch }, render) {
  // A plain copy: Gradio's value is a reactive proxy, which is slow to read.
  const update = () => render(JSON.parse(JSON.stringify(props.value ?? null)));
  watch("value", update);
  update();
}
