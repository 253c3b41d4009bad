// The editor's session for visitors. Its posts and corrections stay in the browser tab.

import { Editor } from "../editor/editor.js";
import { createEntry } from "../editor/entries.js";
import { countPendingSaves } from "../editor/outbox.js";
import {
  createAlert,
  createButton,
  createParagraph,
  createPlaceholder,
  formatCount,
} from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { DraftStore } from "../shared/drafts.js";
import { callQueued, callServer, describeError } from "../shared/rpc.js";
import { clearCorrectionRequest, getCorrectionRequest } from "./correction_request.js";

/** @import { Entry, LabelConfig, Post, TextRange, UserResponse } from "../editor/types.js" */

const DESCRIPTION = "Practice: your corrections stay in this browser tab, and enter no project.";
const STORAGE_FULL_MESSAGE =
  "This tab's storage is full, so a reload would lose your latest edit. Download your corrections.";

/** @param {Entry} entry */
const isCorrection = ({ wasSaved, draft }) => wasSaved || draft.isModified;

export class PracticeSession {
  saveLabel = "Keep and next";
  canSkip = true;

  /** @type {Entry[]} Every post, in the order of display. */
  #entries = [];
  /** The index of the post on screen. It is the length of `#entries` after the last post. */
  #index = 0;
  #lastId = 0;
  #hasExamples = false;
  #isDownloaded = true;
  #configs;
  #drafts = new DraftStore("practice", sessionStorage);
  /** @type {Editor} */
  #editor;
  #count = el("span", { class: "ed-done" });
  #downloadButton = createButton("Download corrections", () => this.#download());

  /** @param {{full: LabelConfig, plain: LabelConfig}} configs */
  constructor(configs) {
    this.#configs = configs;
    this.#editor = new Editor(this);
    const description = el("span", { class: "ed-progress" }, DESCRIPTION);
    const bar = el("div", { class: "ed-bar" }, description, this.#count, this.#downloadButton);
    const pendingCount = countPendingSaves();
    const pendingNote = `This browser holds ${formatCount(pendingCount, "unsent save")}. Sign in to send.`;
    this.element = el("div", {}, bar, pendingCount > 0 && createAlert(pendingNote), this.#editor.element);
    this.#restoreDrafts();
    this.#showCurrent();
    addEventListener("beforeunload", (event) => this.#isDownloaded || event.preventDefault());
  }

  async open() {
    const record = getCorrectionRequest();
    clearCorrectionRequest();
    if (record) {
      // A post that is sent twice keeps its one entry, with the edits made so far.
      const entry = this.#findEntry(record) ?? this.#createEntry(record, "Your post");
      if (!this.#entries.includes(entry)) this.#entries.splice(this.#index, 0, entry);
      this.#index = this.#entries.indexOf(entry);
      this.#showCurrent();
    }
    this.#editor.focus();
    if (this.#hasExamples) return;
    const { records } = await callQueued("annotate_get_examples", {});
    this.#hasExamples = true;
    const newRecords = records.filter((example) => !this.#findEntry(example));
    this.#entries.push(...newRecords.map((example) => this.#createEntry(example, "Example")));
    if (!this.#editor.entry) this.#showCurrent();
  }

  /** @type {(post: Post, range: TextRange) => Promise<any>} */
  predictSpan({ text, picture }, range) {
    return callQueued("annotate_predict_practice_span", { text, picture, ...range });
  }

  /** @param {Entry} entry */
  getSaveState({ wasSaved }) {
    return wasSaved ? "Your correction" : null;
  }

  /** @param {Entry} entry */
  onEdit(entry) {
    const { post, draft } = entry;
    const edit = draft.isModified ? draft.snapshot : null;
    if (!isCorrection(entry)) this.#drafts.discard(post.id);
    else if (!this.#drafts.save(post.id, { post, edit })) this.#editor.showMessage(STORAGE_FULL_MESSAGE);
    this.#isDownloaded = !this.#entries.some(isCorrection);
    this.#renderCount();
  }

  /** @type {(entry: Entry, response: UserResponse) => void} */
  submit(entry, { kind, aspects, implicit_aspects }) {
    if (kind === "label") {
      Object.assign(entry.post, { aspects, implicit_aspects });
      entry.draft.markSaved();
      entry.wasSaved = true;
    } else entry.draft.revert();
    this.#index += 1;
    this.#showCurrent();
    this.onEdit(entry);
  }

  goBack() {
    this.#index = Math.max(this.#index - 1, 0);
    this.#showCurrent();
  }

  #findEntry({ text, picture }) {
    return this.#entries.find(({ post }) => post.text === text && post.picture === (picture ?? null));
  }

  #createEntry({ text, picture, aspects, implicit_aspects, model, warning }, name) {
    this.#lastId += 1;
    // A model that predicts only aspects and polarities is corrected in the plain editor.
    const config = implicit_aspects ? this.#configs.full : this.#configs.plain;
    const suggestion = { model, aspects, implicit_aspects, warning };
    return createEntry({
      id: String(this.#lastId),
      name,
      text,
      picture: picture ?? null,
      config,
      suggestion,
    });
  }

  /** After a reload, the corrected posts come first, and the first edited one is on screen. */
  #restoreDrafts() {
    const storedDrafts = this.#drafts.list().sort(([a], [b]) => Number(a) - Number(b));
    for (const [, { post, edit }] of storedDrafts) {
      const entry = { ...createEntry(post), wasSaved: Boolean(post.aspects) };
      if (edit) entry.draft.replace(edit);
      this.#entries.push(entry);
      this.#lastId = Number(post.id);
    }
    const editedIndex = this.#entries.findIndex(({ draft }) => draft.isModified);
    this.#index = editedIndex < 0 ? this.#entries.length : editedIndex;
    this.#isDownloaded = !this.#entries.length;
    this.#renderCount();
  }

  #showCurrent() {
    const entry = this.#entries[this.#index];
    if (entry) return this.#editor.show(entry);
    const advice = "Download your corrections, or analyse a post and press “Correct this”.";
    this.#editor.showPlaceholder(
      this.#hasExamples
        ? createPlaceholder("That was the last post", createParagraph(advice))
        : createPlaceholder("Analysing some examples…"),
    );
  }

  #renderCount() {
    const correctionCount = this.#entries.filter(isCorrection).length;
    this.#count.textContent = correctionCount ? formatCount(correctionCount, "correction") : "";
    this.#downloadButton.disabled = !correctionCount;
  }

  /** Download each kept or edited post once, as the editor shows it. */
  async #download() {
    const records = this.#entries
      .filter(isCorrection)
      .map(({ post, draft }) => ({ text: post.text, picture: post.picture, ...draft.annotation }));
    try {
      const { url } = await callServer("annotate_download_corrections", { records });
      this.#isDownloaded = true;
      el("a", { href: url, download: "corrections.zip" }).click();
    } catch (error) {
      this.#editor.showMessage(describeError(error));
    }
  }
}
