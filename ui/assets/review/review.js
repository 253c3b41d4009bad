// The Review page: a filtered list of a project's posts, and the selected post beside it.

import { extractAnnotation, isSameAnnotation } from "../editor/annotation.js";
import { reopenRefusedSave } from "../editor/entries.js";
import { getOutbox } from "../editor/outbox.js";
import { SaveStatus } from "../editor/save_status.js";
import {
  createAlert,
  createButton,
  createInput,
  createParagraph,
  createPlaceholder,
  createSelect,
  createTag,
  setOptions,
} from "../shared/controls.js";
import { getCurrentProject, setCurrentProject } from "../shared/current_project.js";
import { el, formatPercent, POLARITIES } from "../shared/dom.js";
import { mountPage } from "../shared/mount_page.js";
import { callServer, describeError } from "../shared/rpc.js";
import { createHighlightedText } from "./annotation_view.js";
import { DecisionSession } from "./decision_session.js";
import { createPostDetail, createStateTags } from "./post_detail.js";

/** @import { Annotation, PendingSave, Post } from "../editor/types.js" */
/** @import { PostDetail } from "./post_detail.js" */

const SEARCH_DEBOUNCE_MS = 250;
const CHECK_POLL_INTERVAL_MS = 2000;
const VIEW_LABELS = {
  all: "All posts",
  disputed: "Disputed",
  flagged: "Flagged",
  errors: "Likely mistakes",
};

/** @type {(anyLabel: string, values: readonly string[]) => string[][]} */
const buildFilterOptions = (anyLabel, values) => [["", anyLabel], ...values.map((value) => [value, value])];

class ReviewPage {
  #view = "all";
  #listRequest;
  #postRequest;
  #selectedId = null;
  #timer;
  #isAdmin;
  #outbox;
  #decisionSession;
  #saveStatus;
  #projectSelect = createSelect("Project", (name) => {
    setCurrentProject(name);
    this.#clearProjectFilters();
    this.#reload();
  });
  #searchInput = createInput({
    class: "ed-field rv-search",
    type: "search",
    placeholder: "Search the text",
    "aria-label": "Search",
  });
  #stateSelect = createSelect("State", () => this.#reload());
  #annotatorSelect = createSelect("Annotator", () => this.#reload());
  #polaritySelect = createSelect("Polarity", () => this.#reload());
  #categorySelect = createSelect("Category", () => this.#reload());
  #filters = el(
    "div",
    { class: "rv-filters" },
    this.#searchInput,
    this.#stateSelect,
    this.#annotatorSelect,
    this.#polaritySelect,
    this.#categorySelect,
  );
  #viewButtons = el("div", { class: "rv-views" });
  #errorBanner = el("div", { class: "ed-banner", role: "alert" });
  #list = el("div", { class: "rv-list" });
  #detail = el("div", { class: "rv-detail" });
  #browser = el("div", {}, this.#filters, el("div", { class: "ed-panes" }, this.#list, this.#detail));

  /** @param {{user: string, is_admin: boolean, states: Record<string, string>}} session */
  constructor({ user, is_admin, states }) {
    this.#isAdmin = is_admin;
    this.#outbox = getOutbox(user);
    this.#decisionSession = new DecisionSession(this.#outbox, (isOpen) => {
      this.#browser.hidden = isOpen;
    });
    const { drafts } = this.#decisionSession;
    this.#saveStatus = new SaveStatus(this.#outbox, drafts, {
      openRefusedSave: (pendingSave) => this.#openRefusedSave(pendingSave),
      listDraftIds: () => drafts.listPostIds(this.#projectSelect.value),
      openDraft: (postId) => this.#openDraft(postId),
      getShownId: () => this.#decisionSession.postId,
    });
    const { line, banner } = this.#saveStatus;
    const bar = el("div", { class: "ed-bar" }, this.#projectSelect, this.#viewButtons, line);
    this.element = el(
      "div",
      {},
      bar,
      banner,
      this.#errorBanner,
      this.#browser,
      this.#decisionSession.element,
    );

    setOptions(this.#stateSelect, [["", "Any state"], ...Object.entries(states)]);
    setOptions(this.#polaritySelect, buildFilterOptions("Any polarity", POLARITIES));
    this.#clearProjectFilters();
    this.#searchInput.addEventListener("input", () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#reload(), SEARCH_DEBOUNCE_MS);
    });
    this.#outbox.on("acknowledged", ({ save }) => {
      if (save.post_id !== this.#selectedId) return;
      if (this.#view === "errors" && !this.#decisionSession.postId) this.#reload();
      else this.#selectPost(save.post_id);
    });
    this.#outbox.on("discarded", ({ post }) => post.id === this.#selectedId && this.#selectPost(post.id));
  }

  /** @param {{projects: string[]}} session */
  open({ projects }) {
    const previousProject = this.#projectSelect.value;
    const options = projects.map((name) => [name, name]);
    setOptions(this.#projectSelect, options, getCurrentProject() ?? previousProject);
    this.#projectSelect.hidden = !projects.length;
    const hasProjectChanged = this.#projectSelect.value !== previousProject;
    if (hasProjectChanged) this.#clearProjectFilters();
    if (hasProjectChanged || !this.#decisionSession.postId) this.#reload();
  }

  #clearProjectFilters() {
    setOptions(this.#annotatorSelect, buildFilterOptions("Anyone", []));
    setOptions(this.#categorySelect, buildFilterOptions("Any category", []));
    this.#categorySelect.hidden = true;
  }

  /** Close the editor, and load the list of `view` from its start. */
  #reload(view = this.#view) {
    this.#view = view;
    const buttons = Object.entries(VIEW_LABELS).map(([name, label]) =>
      createButton(label, () => this.#reload(name), { "aria-pressed": String(name === view) }),
    );
    const hadFocus = this.#viewButtons.contains(document.activeElement);
    this.#viewButtons.replaceChildren(...buttons);
    if (hadFocus) buttons[Object.keys(VIEW_LABELS).indexOf(view)].focus();
    this.#filters.hidden = view === "errors";
    this.#stateSelect.disabled = view === "disputed";
    this.#decisionSession.close();
    this.#saveStatus.render();
    this.#selectedId = null;
    this.#detail.replaceChildren();
    if (this.#projectSelect.value) return this.#loadRows();
    const advice = createParagraph("Import posts on the Data page to start one.");
    this.#list.replaceChildren(createPlaceholder("No project yet", advice));
  }

  /** Resolves to the result of `promise`, or to null after showing its error. */
  async #showErrors(promise) {
    try {
      const result = await promise;
      this.#errorBanner.replaceChildren();
      return result;
    } catch (error) {
      this.#errorBanner.replaceChildren(createAlert(describeError(error)));
      return null;
    }
  }

  /** @param {string} [after] The id of the last post that is already listed. */
  async #loadRows(after) {
    clearTimeout(this.#timer);
    const project = this.#projectSelect.value;
    const request = this.#showErrors(
      this.#view === "errors"
        ? callServer("review_list_likely_errors", { project })
        : callServer("review_search_posts", {
            project,
            after,
            text: this.#searchInput.value,
            state: this.#view === "disputed" ? "disputed" : this.#stateSelect.value || null,
            annotator: this.#annotatorSelect.value || null,
            polarity: this.#polaritySelect.value || null,
            category: this.#categorySelect.value || null,
            flagged: this.#view === "flagged",
          }),
    );
    this.#listRequest = request;
    const reply = await request;
    if (!reply || request !== this.#listRequest) return;

    const { posts, has_more, annotators, categories, is_checking } = reply;
    if (annotators) {
      setOptions(this.#annotatorSelect, buildFilterOptions("Anyone", annotators));
      setOptions(this.#categorySelect, buildFilterOptions("Any category", categories));
      this.#categorySelect.hidden = !categories.length;
    }
    if (after) this.#list.lastElementChild.remove();
    else this.#list.replaceChildren();
    this.#list.append(...posts.map((row) => this.#createRow(row)));
    if (has_more) this.#list.append(createButton("Show more", () => this.#loadRows(posts.at(-1).id)));
    if (is_checking) {
      this.#list.append(createPlaceholder("The model is still checking the labels…"));
      this.#timer = setTimeout(() => this.#loadRows(), CHECK_POLL_INTERVAL_MS);
    } else if (!this.#list.childElementCount) {
      const title = this.#view === "errors" ? "The model contradicts no label" : "No post matches";
      this.#list.append(createPlaceholder(title));
    }
    if (!this.#selectedId && posts.length) this.#selectPost(posts[0].id);
  }

  #createRow(row) {
    const select = async () => {
      await this.#selectPost(row.id);
      if (this.#detail.offsetLeft === this.#list.offsetLeft) this.#detail.scrollIntoView();
    };
    const button = createButton(createHighlightedText(row.text, row), select, {
      class: "rv-row",
      "data-post": row.id,
      "aria-current": String(row.id === this.#selectedId),
    });
    const { error_confidence } = row;
    const errorTag =
      error_confidence && createTag(`Model ${formatPercent(error_confidence)} sure it is wrong`, "warning");
    const annotators = el("span", {}, row.annotators.join(", "));
    button.append(el("div", { class: "ed-about" }, createStateTags(row), errorTag, annotators));
    return button;
  }

  /**
   * @param {string} postId
   * @returns {Promise<PostDetail | null>} Null if it failed, or a later selection superseded it.
   */
  async #selectPost(postId) {
    this.#selectedId = postId;
    for (const row of this.#list.querySelectorAll(".rv-row")) {
      row.setAttribute("aria-current", String(row.getAttribute("data-post") === postId));
    }
    const request = this.#showErrors(callServer("review_get_post", { post_id: postId }));
    this.#postRequest = request;
    /** @type {PostDetail | null} */
    const detail = await request;
    if (!detail || request !== this.#postRequest || postId !== this.#selectedId) return null;
    const { post, label } = detail;
    if (this.#view === "errors" && post.suggestion && label) {
      const { model } = post.suggestion;
      detail.answers = [
        { ...label, name: "The label" },
        { ...post.suggestion, name: model ? `The model (${model})` : "The suggestion" },
      ];
    }
    this.#selectedId = post.id; // A duplicate opens its original.
    const actions = {
      decide: (annotation) => this.#decide(post, annotation),
      edit: (answer) => this.#decisionSession.open(detail, answer),
      unflag: () => this.#outbox.add(post, { kind: "unflag" }),
      erase: this.#isAdmin ? () => this.#erase(post) : null,
    };
    this.#detail.replaceChildren(...createPostDetail(detail, actions));
    if (postId === post.id && this.#view !== "errors") {
      const row = this.#list.querySelector("[aria-current=true]");
      row?.replaceChildren(...this.#createRow(detail.row).childNodes);
    }
    return detail;
  }

  /**
   * Save `annotation` as a decision, unless it repeats the pending or the standing decision.
   * @type {(post: Post, annotation: Annotation) => void}
   */
  #decide(post, annotation) {
    const pendingSave = this.#outbox.findPendingAnnotation(post);
    const isPending = pendingSave && !pendingSave.refused && pendingSave.save.kind === "decision";
    const decision = isPending ? pendingSave.save : post.decided && !post.flagged && post;
    if (decision && isSameAnnotation(decision, annotation, post.config)) return;
    this.#outbox.add(post, { kind: "decision", ...extractAnnotation(annotation, post.config) });
  }

  /** @param {string} postId */
  async #openDraft(postId) {
    const post = await this.#showErrors(this.#decisionSession.drafts.fetchPost(postId, true));
    const detail = post && (await this.#selectPost(postId));
    if (detail) this.#decisionSession.open(detail);
  }

  /** @param {PendingSave} pendingSave */
  async #openRefusedSave(pendingSave) {
    const entry = await reopenRefusedSave(pendingSave);
    this.#decisionSession.show(entry, await this.#selectPost(pendingSave.post.id));
  }

  /** @param {Post} post */
  async #erase(post) {
    const payload = { post_id: post.id };
    const preview = await this.#showErrors(callServer("review_preview_erase", payload));
    if (!preview || !confirm(preview.question)) return;
    if (!(await this.#showErrors(callServer("review_erase_post", payload)))) return;
    this.#decisionSession.drafts.discard(post.id);
    this.#reload();
  }
}

/** @param {{element: HTMLElement}} component */
export function mount({ element }) {
  mountPage(element, "review_get_session", (session) => new ReviewPage(session));
}
