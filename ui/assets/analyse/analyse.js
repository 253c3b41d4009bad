// The Analyse page: a form whose result follows its inputs.

import { createButton, createSelect, setOptions } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { callModel, createLatestScheduler, sleep } from "../shared/live_requests.js";
import { mountPage } from "../shared/mount_page.js";
import { labelControl, PostForm } from "../shared/post_form.js";
import { ApiError, describeError } from "../shared/rpc.js";
import { getFieldSelection } from "../shared/text_selection.js";
import { renderExamples } from "./examples.js";
import { ResultView } from "./result.js";

const TYPING_DELAY_MS = 300;
const IMAGE_WAIT_MS = 1500; // After this, the text's result is shown while the image is encoded.
const MAX_SELECTION_LENGTH = 60; // A longer selection in the text field is for editing.

/** @param {import("./examples.js").Example} example */
const getExampleImage = ({ title, thumbnail_url }) => (thumbnail_url ? { example: title } : null);

/** @param {{examples: import("./examples.js").Example[], upload_note: string}} options */
function createAnalyseView({ examples, upload_note }) {
  /** @type {{start: number, end: number} | null} */
  let span = null;
  /** @type {WeakMap<object, Promise<boolean>>} */
  const imageEncodings = new WeakMap();
  const schedule = createLatestScheduler(updateResult);
  const result = new ResultView((selection, text) => text === form.textarea.value && selectSpan(selection));
  const showProgress = (/** @type {string} */ message) => result.showProgress(message);
  const model = createSelect("Model", () => requestUpdate());
  const form = new PostForm("analyse", upload_note, (field) => {
    if (field === "text") span = null;
    requestUpdate(field === "text" ? TYPING_DELAY_MS : 0);
  });

  function requestUpdate(delayMs = 0) {
    result.setStale(true);
    schedule(delayMs);
  }

  /** @param {{start: number, end: number}} selectedSpan */
  function selectSpan(selectedSpan, delayMs = 0) {
    span = selectedSpan;
    requestUpdate(delayMs);
  }

  /**
   * Resolves once the server has encoded the image, or has failed to, which the prediction reports.
   * @param {object} image
   */
  function encodeImage(image) {
    if (!imageEncodings.has(image)) {
      const request = callModel("analyse_encode_image", { image }, showProgress);
      imageEncodings.set(
        image,
        request.catch(() => null).then(() => true),
      );
    }
    return imageEncodings.get(image);
  }

  /** @param {() => boolean} isLatest */
  async function updateResult(isLatest) {
    try {
      const { payload, imageUrl } = await form.readPost();
      const encoding = payload.image ? encodeImage(payload.image) : Promise.resolve(true);
      if (!payload.text.trim()) return isLatest() ? result.showPlaceholder() : undefined;
      const isEncoded = await Promise.race([encoding, sleep(IMAGE_WAIT_MS)]);
      if (!isLatest()) return;
      const request = { ...payload, image: isEncoded ? payload.image : null, model: model.value, span };
      const { record, selected_aspect } = await callModel("analyse_predict", request, showProgress);
      if (!isLatest()) return;
      result.showRecord({ ...record, picture: imageUrl }, selected_aspect);
      if (!isEncoded) {
        showProgress("Reading the picture…");
        encoding.then(() => isLatest() && requestUpdate());
      }
    } catch (error) {
      const canRetry = !(error instanceof ApiError) || error.retryable;
      if (isLatest()) result.showError(describeError(error), canRetry ? () => requestUpdate() : null);
    }
  }

  /** On a phone, the button and the examples are a screen away from the result. */
  function revealResult() {
    const { top } = result.element.getBoundingClientRect();
    if (top < 0 || top > innerHeight * 0.75) result.element.scrollIntoView({ behavior: "smooth" });
  }

  form.textarea.addEventListener("select", () => {
    const selection = getFieldSelection(form.textarea);
    const length = form.textarea.selectionEnd - form.textarea.selectionStart;
    const isPhrase = length <= MAX_SELECTION_LENGTH && length < form.textarea.value.trim().length;
    if (selection && isPhrase) selectSpan(selection, TYPING_DELAY_MS);
  });
  addEventListener("online", () => requestUpdate());
  const submit = () => {
    requestUpdate();
    revealResult();
  };
  const element = el(
    "div",
    { class: "analyse-layout" },
    el(
      "div",
      { class: "analyse-form" },
      form.textField,
      form.image.element,
      el("div", { class: "analyse-options" }, labelControl("Model", model), form.schemeField),
      createButton("Analyse", submit, { class: "ed-button ed-primary" }),
    ),
    el(
      "div",
      { class: "analyse-output" },
      result.element,
      renderExamples(examples, (example) => {
        span = null;
        form.setPost(example.text, getExampleImage(example));
        revealResult();
      }),
    ),
  );
  form.restoreDraft(examples[0].text, getExampleImage(examples[0]));

  /** @param {{models: string[]}} options */
  function open({ models }) {
    const previousModel = model.value;
    setOptions(
      model,
      models.map((name) => [name, name]),
    );
    if (previousModel && previousModel !== model.value) requestUpdate();
  }
  return { element, open };
}

/** @param {{element: HTMLElement}} component */
export function mount({ element }) {
  mountPage(element, "analyse_get_options", createAnalyseView);
}
