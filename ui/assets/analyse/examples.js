// The example tiles of the Analyse page.

import { el } from "../shared/dom.js";

/** @typedef {{title: string, text: string, thumbnail_url: string | null}} Example */

/**
 * @param {Example[]} examples
 * @param {(example: Example) => void} onSelect
 */
export function renderExamples(examples, onSelect) {
  const tiles = examples.map((example) =>
    el(
      "button",
      { type: "button", class: "example", onclick: () => onSelect(example) },
      example.thumbnail_url
        ? el("img", { src: example.thumbnail_url, alt: "" })
        : el("span", { class: "example-mark", "aria-hidden": "true" }, "”"),
      el("span", {}, el("b", {}, example.title), el("span", { class: "al-muted" }, example.text)),
    ),
  );
  return el(
    "section",
    { class: "analyse-examples" },
    el("h2", { class: "examples-title al-muted" }, "Try an example"),
    el("div", { class: "examples" }, tiles),
  );
}
