// The result of an export: its contents and its link, or its error.

import { el, watchValue } from "../shared/dom.js";
import { createList } from "./upload.js";

const DESCRIPTION =
  "An export is a zip with the posts, their pictures and a short data card. " +
  "Whatever the chosen format cannot hold is listed here.";

function createContent(result) {
  if (!result) return [el("p", { class: "al-muted" }, DESCRIPTION)];
  if (result.error) return [el("p", { class: "al-notice", role: "alert" }, result.error)];
  const details = createList(result.lines, "dt-details");
  if (!result.url) return [el("h3", {}, "There is nothing to export yet"), details];
  const link = el(
    "a",
    { class: "al-button al-primary", href: result.url, download: true },
    `Download ${result.name}`,
  );
  return [el("h3", { class: "dt-done" }, "The export is ready"), details, el("p", {}, link)];
}

export function mount(component) {
  watchValue(component, (result) => {
    component.element.replaceChildren(el("section", { class: "al-card dt-card" }, createContent(result)));
  });
}
