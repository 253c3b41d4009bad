// The Compare page: one post, sent to each chosen model in turn.

import { createButton } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { callModel, createLatestScheduler } from "../shared/live_requests.js";
import { mountPage } from "../shared/mount_page.js";
import { PostForm } from "../shared/post_form.js";
import { ApiError, describeError } from "../shared/rpc.js";
import { getFieldSelection } from "../shared/text_selection.js";
import { ResultsView } from "./results.js";
import { renderScores } from "./scores.js";

const TYPING_DELAY_MS = 800;
// These errors are about the request, so every model would repeat them.
const REQUEST_ERROR_CODES = ["text_too_long", "upload_expired", "visitor_budget"];

/** @typedef {{name: string, summary: string, scores: any, is_default: boolean}} Model */

/** @param {{example: {title: string, text: string}, upload_note: string}} options */
function createCompareView({ example, upload_note }) {
  /** @type {{start: number, end: number} | null} */
  let span = null;
  /** @type {Model[]} */
  let models = [];
  /** @type {Map<string, boolean>} The user's choices, which override `is_default`. */
  const choices = new Map();
  const isChosen = (/** @type {Model} */ model) => choices.get(model.name) ?? model.is_default;
  const schedule = createLatestScheduler(updateResults);
  const results = new ResultsView();
  const modelList = el("div", {
    id: "compare-models",
    class: "compare-models",
    role: "group",
    "aria-label": "Models",
  });
  const scores = el("div", { id: "compare-scores" });
  const form = new PostForm("compare", upload_note, (field) => {
    if (field === "text") span = null;
    requestUpdate(field === "text" ? TYPING_DELAY_MS : 0);
  });

  function requestUpdate(delayMs = 0) {
    results.markStale();
    schedule(delayMs);
  }

  /** @param {() => boolean} isLatest */
  async function updateResults(isLatest) {
    try {
      const { payload, imageUrl } = await form.readPost();
      /** @type {import("./results.js").ModelResult[]} */
      const rows = models.filter(isChosen).map(({ name, summary }) => ({ name, summary }));
      if (!payload.text.trim()) throw new ApiError("The text is empty. Give the post some text.");
      if (!rows.length) throw new ApiError("No model is chosen. Tick at least one.");
      for (const row of rows) {
        if (!isLatest()) return;
        results.showResults(rows, imageUrl);
        Object.assign(row, await requestPrediction({ ...payload, model: row.name, span }));
      }
      if (isLatest()) results.showResults(rows, imageUrl);
    } catch (error) {
      if (isLatest()) results.showError(describeError(error));
    }
  }

  /** @param {object} payload */
  async function requestPrediction(payload) {
    try {
      return await callModel("compare_predict", payload, (message) => results.showProgress(message));
    } catch (error) {
      const isModelError =
        error instanceof ApiError && !error.retryable && !REQUEST_ERROR_CODES.includes(error.code);
      if (isModelError || error.name === "TimeoutError") return { error: describeError(error) };
      throw error;
    }
  }

  const hint = el("span", { class: "compare-hint al-muted", role: "status" });
  /** @param {boolean} usesSelection */
  function submit(usesSelection) {
    const selection = usesSelection ? getFieldSelection(form.textarea) : null;
    const isMissing = usesSelection && !selection;
    hint.textContent = isMissing ? "Select the words of your target in the post, then press the button." : "";
    if (isMissing) return;
    span = selection;
    requestUpdate();
  }

  /** @param {{models: Model[]}} options */
  function open(options) {
    const previousNames = String(models.filter(isChosen).map((model) => model.name));
    models = options.models;
    const checkboxes = models.map((model) => {
      const checkbox = el("input", { type: "checkbox", name: model.name, checked: isChosen(model) });
      checkbox.addEventListener("change", () => {
        choices.set(model.name, checkbox.checked);
        requestUpdate(TYPING_DELAY_MS);
      });
      return el("label", { title: model.summary }, checkbox, model.name);
    });
    modelList.replaceChildren(...checkboxes);
    scores.replaceChildren(renderScores(models));
    if (previousNames !== String(models.filter(isChosen).map((model) => model.name))) requestUpdate();
  }

  const controls = el(
    "div",
    { class: "compare-controls" },
    form.schemeField,
    createButton("Compare", () => submit(false), { id: "compare-run", class: "ed-button ed-primary" }),
    createButton("Judge the selected words", () => submit(true)),
    hint,
  );
  const formElement = el(
    "div",
    { class: "compare-form" },
    form.textField,
    form.image.element,
    modelList,
    controls,
  );
  form.restoreDraft(example.text, { example: example.title });
  return { element: el("div", {}, formElement, results.element, scores), open };
}

/** @param {{element: HTMLElement}} component */
export function mount({ element }) {
  mountPage(element, "compare_get_options", createCompareView);
}
