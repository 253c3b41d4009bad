// The span editor: one post, and every action on it. An `EditorSession` supplies the posts.

import { createButton, createForm, createInput, isVisible } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { describeError } from "../shared/rpc.js";
import { ImagePane } from "./image_pane.js";
import { bindKeys, createLegendRows } from "./keyboard.js";
import { CategoryPicker, WordPicker } from "./pickers.js";
import { deferWhilePressed } from "./pointer_guard.js";
import { createPostTags, describeSelection } from "./post_tags.js";
import { getSpanKey } from "./span_resolver.js";
import { createSpanRows } from "./span_rows.js";
import { TextBox } from "./text_box.js";

/** @import { Draft } from "./draft.js" */
/** @import { EditorSession, Entry, Polarity, Span, TextRange } from "./types.js" */

const MAX_IDLE_MS = 60_000; // A longer pause counts as this long towards the time per post.
const PREDICTION_DEBOUNCE_MS = 250;
const MAX_COMMENT_LENGTH = 2000;
const BLIND_NOTE =
  "No suggestion, on purpose: this post is used to score the model, " +
  "and seeing the model's answer would bias the score in its favour.";
const STORAGE_FULL_MESSAGE =
  "Not saved: this browser's storage is full or blocked. Free it, then save again.";

export class Editor {
  /** @type {Entry | null} */
  entry = null;
  /** @type {WordPicker | CategoryPicker | null} */
  picker = null;
  snap = true;
  lastActiveAt = 0;
  /** @type {TextBox} */
  textBox = new TextBox(this);
  /** @type {ImagePane} */
  imagePane = new ImagePane(this);

  #session;
  #activeMs = 0;
  #predictionTimer;
  /** The prediction requests for the current post, by `getSpanKey`. */
  #predictionRequests = new Map();
  #renderedConfig = null;
  #tags = el("div", { class: "ed-about" });
  #note = el("p", { class: "ed-note" });
  #rows = el("ul", { class: "ed-rows" });
  #pickerSlot = el("div", { class: "ed-picker-slot", role: "status" });
  #message = el("p", { class: "ed-message", role: "alert" });
  #liveRegion = el("p", { class: "ed-live-region", "aria-live": "polite" });
  #guidelines = el("p", { dir: "auto" });
  #legend = el("ul", { class: "ed-legend" });
  #placeholder = el("div", { class: "ed-empty" });
  #comment = createInput({
    placeholder: "What should a reviewer look at?",
    "aria-label": "Comment",
    maxlength: MAX_COMMENT_LENGTH,
  });
  #flagForm = this.#createFlagForm();
  #stage = el(
    "div",
    { class: "ed-stage" },
    el("div", { class: "ed-post" }, this.#tags, this.textBox.element, this.#note, this.#rows),
    this.imagePane.element,
  );
  #help = el(
    "div",
    { class: "ed-help", hidden: true },
    el("section", { class: "ed-guidelines" }, el("h3", {}, "Guidelines"), this.#guidelines),
    el("section", { class: "ed-keys" }, el("h3", {}, "Keys"), this.#legend),
  );
  #buttons;

  /** @param {EditorSession} session */
  constructor(session) {
    this.#session = session;
    const repeatable = true;
    const { saveLabel, canFlag, canSkip, goBack } = session;
    this.#buttons = {
      back: createButton("Back", () => this.goBack(), { key: "P", repeatable, hidden: !goBack }),
      undo: createButton("Undo", () => this.edit((draft) => draft.undo()), { key: "Z", repeatable }),
      redo: createButton("Redo", () => this.edit((draft) => draft.redo()), { key: "Y", repeatable }),
      snap: createButton("Snap", () => this.toggleSnap(), { key: "W", title: "Snap spans to words" }),
      flag: createButton("Flag", () => this.openFlagForm(), { key: "F", hidden: !canFlag }),
      skip: createButton("Skip", () => this.skip(), { key: "S", hidden: !canSkip }),
      save: createButton(saveLabel, () => this.save(), { key: "↵", class: "ed-button ed-primary" }),
    };
    const { back, undo, redo, snap, flag, skip, save } = this.#buttons;
    const actions = el(
      "div",
      { class: "ed-actions" },
      this.#pickerSlot,
      this.#message,
      this.#flagForm,
      el("div", { class: "ed-group" }, back, undo, redo, snap),
      el("div", { class: "ed-group ed-submit" }, flag, skip, save),
    );
    this.element = el(
      "div",
      { class: "ed", tabindex: "-1", role: "group", "aria-label": "Span editor" },
      el("div", { class: "ed-card" }, this.#stage, this.#placeholder, actions),
      this.#help,
      this.#liveRegion,
    );
    this.textBox.element.addEventListener("pointerdown", () => this.focus());
    /** Render a change that the user did not make, such as a prediction's arrival. */
    this.requestRender = deferWhilePressed(this.element, () => this.render());
    bindKeys(this);
    this.showPlaceholder();
  }

  get draft() {
    return this.entry?.draft;
  }

  get wordPicker() {
    return this.picker instanceof WordPicker ? this.picker : null;
  }

  focus() {
    if (isVisible(this.element)) this.element.focus({ preventScroll: true });
  }

  /** @param {Entry} entry */
  show(entry) {
    const { post } = entry;
    entry.wasShown = true;
    this.#setEntry(entry);
    this.element.dataset.post = post.id;
    const isBlind = post.blind && !post.aspects;
    this.#note.textContent = isBlind ? BLIND_NOTE : (post.suggestion?.warning ?? "");
    this.showMessage(entry.message ?? "");
    entry.message = null;
    this.imagePane.show(entry);
    this.render();
  }

  /** @param {...Node} nodes Shown in place of a post. */
  showPlaceholder(...nodes) {
    this.#setEntry(null);
    delete this.element.dataset.post;
    this.#placeholder.replaceChildren(...nodes);
    for (const [name, button] of Object.entries(this.#buttons)) button.disabled = name !== "back";
  }

  /** @param {string} message */
  showMessage(message) {
    this.#message.textContent = message;
  }

  /**
   * Apply `change` to the draft, close any picker, and render the result.
   * @param {(draft: Draft) => unknown} change
   */
  edit(change) {
    if (!this.draft) return;
    this.#trackActiveTime();
    this.showMessage("");
    change(this.draft);
    if (this.draft.selected) this.draft.cursor = null;
    this.picker = null;
    this.render();
    // A new span is predicted at once, and a moved edge when it has stopped moving.
    clearTimeout(this.#predictionTimer);
    const delay = this.draft.undecided ? 0 : PREDICTION_DEBOUNCE_MS;
    this.#predictionTimer = setTimeout(() => this.#predict(this.draft?.selectedParent), delay);
    this.#session.onEdit(this.entry);
  }

  /**
   * Add an aspect on `range`, or pass it to the open word picker.
   * @param {TextRange} range
   */
  markRange(range) {
    if (this.wordPicker) this.wordPicker.pickRange(range);
    else this.edit((draft) => draft.addAspect(range));
  }

  /**
   * Set the selected span's polarity, or add an aspect at the cursor.
   * @param {Polarity | null} polarity Null leaves a new aspect's polarity to the model.
   */
  setPolarity(polarity) {
    this.edit((draft) => {
      if (draft.cursor) draft.addAspect(draft.cursor, polarity);
      else if (draft.selected && polarity) draft.setPolarity(draft.selected, polarity);
    });
  }

  removeSelected() {
    this.edit((draft) => draft.selected && draft.remove(draft.selected));
  }

  toggleSnap() {
    this.snap = !this.snap;
    this.edit(() => {});
  }

  toggleAspectType(aspect = this.draft.selectedAspect) {
    if (!aspect || !this.draft.hasField("aspect_type")) return;
    const aspect_type = aspect.aspect_type === "entity" ? "term" : "entity";
    this.edit((draft) => draft.update(aspect, { aspect_type }));
  }

  selectNextOpinion() {
    if (this.draft.hasField("opinions")) this.edit((draft) => draft.selectNextOpinion());
  }

  openOpinionPicker(aspect = this.draft.selectedAspect) {
    if (!this.draft.hasField("opinions")) return;
    if (!aspect) return this.showMessage("Select an aspect first, then link its opinion.");
    this.draft.select(aspect);
    this.#openPicker(new WordPicker(this, "opinion"));
  }

  openImplicitPicker() {
    if (this.draft.hasField("implicit_aspects")) this.#openPicker(new WordPicker(this, "implicit"));
  }

  openCategoryPicker(span = this.draft.selectedParent) {
    if (!this.draft.hasField("category")) return;
    if (!span) return this.showMessage("Select an aspect first, then choose its category.");
    this.draft.select(span);
    this.#openPicker(new CategoryPicker(this));
  }

  closePicker() {
    this.edit(() => {});
  }

  /** Leave the innermost mode, or clear the selection if there is none. */
  cancel() {
    const { imagePane } = this;
    if (this.picker) this.closePicker();
    else if (imagePane.boxMode) imagePane.toggleBoxMode(imagePane.boxMode);
    else if (imagePane.isEnlarged) imagePane.toggleEnlarged();
    else this.edit((draft) => draft.select(null));
  }

  async save() {
    const { entry, draft } = this;
    draft.freezeOptionalFields();
    if (draft.undecided) {
      const undecidedSpans = draft.spans.filter((span) => !span.polarity);
      this.showMessage("Waiting for the model to give the new span its polarity…");
      await Promise.all(undecidedSpans.map((span) => this.#predict(span)));
      if (entry !== this.entry) return;
    }
    const { undecided } = draft;
    if (!undecided) return this.#submit({ kind: "label", ...draft.annotation });
    this.edit(() => draft.select(undecided));
    this.showMessage(`Choose a polarity for “${undecided.text}” (1, 2 or 3), or remove it.`);
  }

  skip() {
    if (this.#session.canSkip) this.#submit({ kind: "skip" });
  }

  goBack() {
    this.#session.goBack?.();
  }

  openFlagForm() {
    if (!this.#session.canFlag) return;
    this.#flagForm.hidden = false;
    this.#comment.focus();
  }

  render() {
    const { draft } = this;
    if (!draft) return;
    const hadFocus = [this.#stage, this.#pickerSlot].some((area) => area.contains(document.activeElement));
    this.renderTags();
    this.#renderHelp();
    this.imagePane.render();
    this.#rows.replaceChildren(...createSpanRows(this));
    this.#pickerSlot.replaceChildren(...(this.picker ? [this.picker.element] : []));
    const isDisabled = { undo: !draft.canUndo, redo: !draft.canRedo };
    for (const [name, button] of Object.entries(this.#buttons)) button.disabled = isDisabled[name];
    this.#buttons.snap.setAttribute("aria-pressed", String(this.snap));
    this.#liveRegion.textContent = describeSelection(draft);
    this.textBox.render(); // Last, because it reads the layout.
    if (hadFocus) this.focus();
  }

  renderTags() {
    if (!this.entry) return;
    const discardEdit = () => this.edit((draft) => draft.revert());
    const saveState = this.#session.getSaveState(this.entry);
    this.#tags.replaceChildren(...createPostTags(this.entry, saveState, discardEdit));
  }

  #renderHelp() {
    const { config } = this.draft;
    if (config === this.#renderedConfig) return;
    this.#renderedConfig = config;
    const { canSkip, canFlag, goBack } = this.#session;
    const features = [...config.fields, canSkip && "skip", canFlag && "flag", goBack && "back"];
    this.#guidelines.textContent = config.guidelines;
    this.#legend.replaceChildren(...createLegendRows(features));
    this.#help.hidden = false;
  }

  /** @param {WordPicker | CategoryPicker} picker */
  #openPicker(picker) {
    this.#trackActiveTime();
    this.picker = picker;
    this.imagePane.boxMode = null;
    this.imagePane.isEnlarged = false;
    this.showMessage("");
    this.render();
  }

  /** @param {Entry | null} entry */
  #setEntry(entry) {
    if (this.#flagForm.contains(document.activeElement)) this.focus();
    if (this.draft?.selected) this.draft.cursor = null;
    this.entry = entry;
    this.picker = null;
    this.lastActiveAt = Date.now();
    this.#activeMs = 0;
    this.#predictionRequests = new Map();
    this.#pickerSlot.replaceChildren();
    this.#comment.value = "";
    this.#flagForm.hidden = true;
    this.#stage.hidden = !entry;
    this.#placeholder.hidden = Boolean(entry);
    this.showMessage("");
  }

  #trackActiveTime() {
    const now = Date.now();
    this.#activeMs += Math.min(Math.max(now - this.lastActiveAt, 0), MAX_IDLE_MS);
    this.lastActiveAt = now;
  }

  #submit(response) {
    this.#trackActiveTime();
    try {
      this.#session.submit(this.entry, { ...response, seconds: this.#activeMs / 1000 });
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
      this.showMessage(STORAGE_FULL_MESSAGE);
    }
  }

  /**
   * Request a prediction for a span that the user added or moved, unless the post is blind.
   * @param {Span | undefined} span
   */
  #predict(span) {
    const { entry } = this;
    if (!span || span.origin === "stored" || entry.post.blind || entry.draft.hasPrediction(span)) {
      return null;
    }
    const { kind, start, end } = span;
    const requestPrediction = async () => {
      try {
        entry.draft.setPrediction(kind, await this.#session.predictSpan(entry.post, { start, end }));
        if (entry !== this.entry) return;
        this.#session.onEdit(entry);
        this.requestRender();
      } catch (error) {
        const isNeeded = entry === this.entry && entry.draft.undecided;
        if (isNeeded) this.showMessage(`Choose the polarity yourself. ${describeError(error)}`);
      }
    };
    const key = getSpanKey(span);
    if (!this.#predictionRequests.has(key)) this.#predictionRequests.set(key, requestPrediction());
    return this.#predictionRequests.get(key);
  }

  #createFlagForm() {
    const close = () => {
      this.focus();
      form.hidden = true;
    };
    const form = createForm(
      { class: "ed-inline-form" },
      () => this.#submit({ kind: "flag", comment: this.#comment.value.trim() }),
      this.#comment,
      el("button", { class: "ed-button" }, "Flag and go on"),
      createButton("Cancel", close),
    );
    form.addEventListener("keydown", ({ key }) => key === "Escape" && close());
    return form;
  }
}
