// The editor's session on the Review page: one post at a time, saved as a decision.

import { Editor } from "../editor/editor.js";
import { PostDrafts, predictStoredSpan } from "../editor/entries.js";
import { createButton } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { createComparison } from "./annotation_view.js";

/** @import { Outbox } from "../editor/outbox.js" */
/** @import { Entry, UserResponse } from "../editor/types.js" */
/** @import { NamedAnnotation } from "./annotation_view.js" */
/** @import { PostDetail } from "./post_detail.js" */

export class DecisionSession {
  saveLabel = "Save decision";
  predictSpan = predictStoredSpan;

  #outbox;
  #onToggle;
  /** @type {Editor} */
  #editor;
  #comparison = el("div", { class: "rv-comparison" });

  /**
   * @param {Outbox} outbox
   * @param {(isOpen: boolean) => void} onToggle
   */
  constructor(outbox, onToggle) {
    this.#outbox = outbox;
    this.#onToggle = onToggle;
    this.drafts = new PostDrafts("review", outbox.user);
    this.#editor = new Editor(this);
    const backButton = createButton("← Back to the list", () => this.close());
    this.element = el(
      "div",
      { class: "rv-editing", hidden: true },
      backButton,
      this.#comparison,
      this.#editor.element,
    );
  }

  /** The id of the post in the editor, if it is open. */
  get postId() {
    return this.#editor.entry?.post.id;
  }

  /**
   * Edit a post, with its answers in view. A post without a label starts from the first answer.
   * @param {PostDetail} detail
   * @param {NamedAnnotation} [answer] The answer to start from, instead of the label.
   */
  open(detail, answer = detail.label ? null : detail.answers[0]) {
    const { aspects, implicit_aspects, name } = answer ?? {};
    const start = answer && { aspects, implicit_aspects, originLabel: `Starting from: ${name}` };
    this.show(this.drafts.createEntry({ ...detail.post, ...start }), detail);
  }

  /** @type {(entry: Entry, detail: PostDetail | null) => void} */
  show(entry, detail) {
    const startFrom = (answer) =>
      entry.draft.isModified
        ? this.#editor.edit((draft) => draft.replace(answer))
        : this.open(detail, answer);
    const hasSeveralAnswers = detail?.answers.length > 1;
    this.#comparison.replaceChildren(
      hasSeveralAnswers
        ? createComparison(detail.post, detail.answers, { "Start from this": startFrom })
        : "",
    );
    this.element.hidden = false;
    this.#onToggle(true);
    this.#editor.show(entry);
    this.#editor.focus();
  }

  close() {
    this.element.hidden = true;
    this.#onToggle(false);
    this.#comparison.replaceChildren();
    this.#editor.showPlaceholder();
  }

  /** @param {Entry} entry */
  getSaveState({ post }) {
    return this.#outbox.describeSaveState(post);
  }

  /** @param {Entry} entry */
  onEdit(entry) {
    this.drafts.update(entry);
  }

  /** @type {(entry: Entry, response: UserResponse) => void} */
  submit({ post }, response) {
    this.#outbox.add(post, { ...response, kind: "decision" });
    this.drafts.discard(post.id);
    this.close();
  }
}
