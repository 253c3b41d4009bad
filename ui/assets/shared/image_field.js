// A field that takes an image by choosing, dropping or pasting, and uploads it.

import { el } from "./dom.js";
import { ApiError, callServer, describeError } from "./rpc.js";

/** @typedef {{path?: string, example?: string}} ImageReference */
/** @typedef {{reference: ImageReference, url: string | null}} LoadedImage `url` is null if unreadable. */

/**
 * @param {File} file
 * @returns {Promise<ImageReference>}
 */
async function uploadFile(file) {
  const body = new FormData();
  body.append("files", file);
  const response = await fetch(new URL("gradio_api/upload", document.baseURI), { method: "POST", body });
  if (!response.ok) {
    const message =
      response.status < 500 ? await response.text() : `The upload failed with status ${response.status}.`;
    throw new ApiError(message, { retryable: response.status !== 413 });
  }
  const [path] = await response.json();
  return { path };
}

export class ImageField {
  /** @type {File | ImageReference | null} */
  #source = null;
  /** @type {Promise<LoadedImage | null> | null} */
  #loading = null;
  #preview = el("div", { class: "al-image-preview" });
  #placeholder;
  #removeButton;
  #onChange;

  /**
   * @param {string} id
   * @param {string} note Shown under the placeholder.
   * @param {() => void} onChange
   */
  constructor(id, note, onChange) {
    this.#onChange = onChange;
    const input = el("input", {
      type: "file",
      accept: "image/*,.heic,.heif",
      "aria-label": "Picture (optional)",
    });
    input.addEventListener("change", () => {
      if (input.files.length) this.setSource(input.files[0]);
      input.value = ""; // Otherwise choosing the same file again is no change.
    });
    this.#placeholder = el("span", {}, "Add a picture: drop, paste or click", el("small", {}, note));
    this.#preview.append(this.#placeholder);
    this.#removeButton = el(
      "button",
      { type: "button", hidden: true, "aria-label": "Remove Image", onclick: () => this.setSource(null) },
      "×",
    );
    // The transparent input covers the preview, so that it receives clicks and drops.
    this.element = el("div", { id, class: "al-image-field" }, this.#preview, input, this.#removeButton);
  }

  /** The current image's reference, if it has one yet. */
  get reference() {
    return this.#source instanceof File ? null : this.#source;
  }

  /** @param {File | ImageReference | null} source */
  setSource(source) {
    this.#source = source;
    this.#loading = null;
    this.#removeButton.hidden = !source;
    this.#preview.replaceChildren(source ? "Loading the picture…" : this.#placeholder);
    this.#onChange();
  }

  /** Resolves to the current image, or to null if there is none. A failed load is retried. */
  load() {
    this.#loading ??= this.#loadSource(this.#source);
    return this.#loading;
  }

  /** @param {File | ImageReference | null} source */
  async #loadSource(source) {
    if (!source) return null;
    try {
      const reference = source instanceof File ? await uploadFile(source) : source;
      const { url } = await callServer("analyse_build_image_preview", { image: reference });
      if (source === this.#source) {
        this.#source = reference;
        this.#preview.replaceChildren(
          url ? el("img", { src: url, alt: "" }) : "This file is not a readable picture.",
        );
      }
      return { reference, url };
    } catch (error) {
      if (source === this.#source) {
        this.#loading = null;
        this.#preview.replaceChildren(describeError(error));
      }
      throw error;
    }
  }
}
