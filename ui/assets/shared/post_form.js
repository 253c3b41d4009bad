// The text, image and scheme of one post. The tab keeps them across reloads.

import { createSelect, setOptions } from "./controls.js";
import { el } from "./dom.js";
import { DraftStore } from "./drafts.js";
import { ImageField } from "./image_field.js";

const SCHEME_OPTIONS = [
  ["general", "General: names and things"],
  ["twitter", "Twitter: names only"],
  ["semeval", "SemEval: features only"],
];
const DRAFT_ID = "post";

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const labelControl = (label, control) =>
  el("label", { class: "al-labelled" }, el("span", {}, label), control);

export class PostForm {
  textarea = el("textarea", {
    rows: 3,
    dir: "auto",
    placeholder: "Type or paste a post, a review or a line of news",
  });
  #drafts;

  /**
   * @param {string} page The prefix of the elements' ids, and the scope of the draft.
   * @param {string} uploadNote
   * @param {(field: "text" | "image" | "scheme") => void} onChange
   */
  constructor(page, uploadNote, onChange) {
    this.#drafts = new DraftStore(page, sessionStorage);
    const handleChange = (/** @type {"text" | "image" | "scheme"} */ field) => {
      this.#saveDraft();
      onChange(field);
    };
    this.image = new ImageField(`${page}-picture`, uploadNote, () => handleChange("image"));
    this.scheme = createSelect("Scheme", () => handleChange("scheme"));
    setOptions(this.scheme, SCHEME_OPTIONS);
    this.textField = labelControl("Post", this.textarea);
    this.textField.id = `${page}-text`;
    this.schemeField = labelControl("Scheme", this.scheme);
    this.textarea.addEventListener("input", () => handleChange("text"));
    for (const element of [this.textarea, this.image.element]) {
      element.addEventListener("paste", (/** @type {ClipboardEvent} */ { clipboardData }) => {
        // Word processors copy text together with a rendering of it.
        const [file] = clipboardData.types.includes("text/plain") ? [] : clipboardData.files;
        if (file) this.image.setSource(file);
      });
    }
  }

  /**
   * @param {string} text
   * @param {import("./image_field.js").ImageReference | null} image
   */
  setPost(text, image) {
    this.textarea.value = text;
    this.image.setSource(image);
  }

  /**
   * Restore the tab's draft, or else show this post.
   * @param {string} text
   * @param {import("./image_field.js").ImageReference | null} image
   */
  restoreDraft(text, image) {
    const draft = this.#drafts.load(DRAFT_ID) ?? { text, image, scheme: this.scheme.value };
    this.scheme.value = draft.scheme;
    this.setPost(draft.text, draft.image);
  }

  /** The fields of a prediction request, and the image's URL. It waits for any upload. */
  async readPost() {
    const image = await this.image.load();
    this.#saveDraft(); // An upload has its reference only now.
    const payload = { text: this.textarea.value, image: image?.reference ?? null, scheme: this.scheme.value };
    return { payload, imageUrl: image?.url ?? null };
  }

  #saveDraft() {
    this.#drafts.save(DRAFT_ID, {
      text: this.textarea.value,
      image: this.image.reference,
      scheme: this.scheme.value,
    });
  }
}
