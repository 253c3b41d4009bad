// What Collection keeps in the browser, so that a reload loses nothing.

import { DraftStore } from "../shared/drafts.js";

/** A browser may deny storage to a framed page. The state then lasts until a reload. */
function openStore() {
  try {
    return new DraftStore("collection");
  } catch {
    return null;
  }
}

const store = openStore();

/** @returns {{token: string, query: any} | null} */
export const loadOpenAnalysis = () => store?.load("analysis") ?? null;

export function saveOpenAnalysis(analysis) {
  store?.save("analysis", analysis);
}

/** Keep the typed categories across a reload, which Gradio also performs after a lost connection. */
export function bindCategoryDraft() {
  /** @type {HTMLTextAreaElement} */
  const field = document.querySelector("#collection-categories textarea");
  const saveDraft = () => store?.save("categories", field.value);
  field.addEventListener("input", saveDraft);
  if (field.value) return saveDraft();
  field.value = store?.load("categories") ?? "";
  if (field.value) field.dispatchEvent(new Event("input", { bubbles: true }));
}
