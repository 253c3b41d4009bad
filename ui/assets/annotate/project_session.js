// The editor's session for a member: a project's prefetched posts, the history, and progress.

import { Editor } from "../editor/editor.js";
import { fetchPosts, PostDrafts, predictStoredSpan, reopenRefusedSave } from "../editor/entries.js";
import { getOutbox, getSavedPost } from "../editor/outbox.js";
import { SaveStatus } from "../editor/save_status.js";
import {
  createParagraph,
  createPlaceholder,
  createSelect,
  isVisible,
  setOptions,
} from "../shared/controls.js";
import { getCurrentProject, setCurrentProject } from "../shared/current_project.js";
import { el } from "../shared/dom.js";
import { callServer, describeError } from "../shared/rpc.js";
import { clearCorrectionRequest, getCorrectionRequest } from "./correction_request.js";
import { ProgressBar } from "./progress_bar.js";

/** @import { Entry, LabelConfig, Post, UserResponse } from "../editor/types.js" */

const PREFETCH_COUNT = 6;
const PREFETCH_THRESHOLD = 3;
const MAX_HISTORY_LENGTH = 50;
const POLL_INTERVAL_MS = 3000;
const LEASE_RENEWAL_MS = 60_000;
const PREFETCH_MAX_AGE_MS = 5 * 60_000;

/**
 * Add the prediction that "Correct this" sent, if there is one, to the corrections project.
 * @returns {Promise<Post | null>}
 */
async function addRequestedCorrection() {
  const record = getCorrectionRequest();
  if (!record) return null;
  const { text, picture, aspects, implicit_aspects, model, warning } = record;
  const payload = { text, picture, aspects, implicit_aspects, model, warning };
  const { post } = await callServer("annotate_add_correction", payload);
  clearCorrectionRequest();
  return post;
}

export class ProjectSession {
  saveLabel = "Save and next";
  canSkip = true;
  canFlag = true;
  predictSpan = predictStoredSpan;

  #project = null;
  /** @type {LabelConfig | null} */
  #config = null;
  /** @type {Entry[]} */
  #upcoming = [];
  /** @type {Entry[]} */
  #history = [];
  #prefetchRequest = null;
  #prefetchedAt = Number.NEGATIVE_INFINITY;
  #outbox;
  #drafts;
  /** @type {Editor} */
  #editor;
  #saveStatus;
  #projectSelect = createSelect("Project", (name) => this.#switchProject(name));
  #progressBar = new ProgressBar();
  #modelError = el("p", { class: "al-notice ed-model-error", role: "status" });

  /** @param {string} user */
  constructor(user) {
    this.#outbox = getOutbox(user);
    this.#drafts = new PostDrafts("annotate", user);
    this.#editor = new Editor(this);
    this.#saveStatus = new SaveStatus(this.#outbox, this.#drafts, {
      openRefusedSave: async (pendingSave) => this.#showNow(await reopenRefusedSave(pendingSave)),
      listDraftIds: () => this.#drafts.listPostIds(this.#project),
      openDraft: (postId) => this.#openDraft(postId),
      getShownId: () => this.#editor.entry?.post.id,
    });
    const { line, banner } = this.#saveStatus;
    const bar = el("div", { class: "ed-bar" }, this.#projectSelect, this.#progressBar.element, line);
    this.element = el("div", {}, bar, banner, this.#modelError, this.#editor.element);
    this.#saveStatus.render();

    this.#outbox.on("change", () => this.#editor.renderTags());
    this.#outbox.on("acknowledged", (reply) => this.#renderProgress(reply));
    this.#outbox.on("external", ({ post }) => this.#onExternalSave(post));
    this.#outbox.on("discarded", ({ post }) => this.#onDiscardedSave(post));
    setInterval(() => {
      // Any request renews the leases. Those of an inactive user are left to expire.
      const isRenewalDue = this.#editor.lastActiveAt - this.#prefetchedAt > LEASE_RENEWAL_MS;
      const isDue = !this.#editor.entry || isRenewalDue;
      if (isDue && !document.hidden && isVisible(this.element)) this.#prefetch();
    }, POLL_INTERVAL_MS);
  }

  /** @param {{projects?: string[]}} session */
  async open({ projects = [] }) {
    const correction = await addRequestedCorrection();
    const names = [...new Set([...projects, ...(correction ? [correction.project] : [])])];
    const options = names.map((name) => [name, name]);
    setOptions(this.#projectSelect, options, correction?.project ?? getCurrentProject());
    this.#projectSelect.hidden = !names.length;
    if (!names.length) {
      const advice = "Import posts on the Data page, or analyse one and press “Correct this”.";
      this.#project = null;
      return this.#editor.showPlaceholder(createPlaceholder("No project yet", createParagraph(advice)));
    }
    // The model, the settings and the labels may have changed on another page.
    this.#prefetchedAt = Number.NEGATIVE_INFINITY;
    this.#history = [];
    if (this.#projectSelect.value !== this.#project) this.#switchProject(this.#projectSelect.value);
    if (correction) this.#showNow(this.#createEntry(correction));
    this.#prefetch();
    this.#editor.focus();
    await this.#reloadShownPosts();
  }

  /** @param {Entry} entry */
  getSaveState({ post }) {
    return this.#outbox.describeSaveState(post);
  }

  /** @param {Entry} entry */
  onEdit(entry) {
    this.#drafts.update(entry);
  }

  /** @type {(entry: Entry, response: UserResponse) => void} */
  submit(entry, response) {
    const { post, draft } = entry;
    if (response.kind === "label") {
      if (draft.isModified || !entry.wasSaved) this.#outbox.add(post, response);
      if (!entry.wasSaved) this.#progressBar.recordSeconds(response.seconds);
      const { aspects, implicit_aspects } = response;
      Object.assign(post, { aspects, implicit_aspects, originLabel: null });
      draft.markSaved();
      entry.wasSaved = true;
    } else {
      this.#outbox.add(post, response);
      draft.revert(); // A skip or a flag stores no edits.
    }
    this.#drafts.discard(post.id);
    this.#history = [...this.#history.slice(-MAX_HISTORY_LENGTH), entry];
    this.#showNext();
  }

  async goBack() {
    const project = this.#project;
    if (!project) return;
    const entry = this.#history.pop() ?? (await this.#fetchPrevious());
    if (entry && project === this.#project) this.#showNow(entry);
  }

  /**
   * An entry for a post from the server, which does not know of the post's pending save yet.
   * @param {Post} post
   */
  #createEntry(post) {
    const pendingSave = this.#outbox.findPendingAnnotation(post);
    const isPending = pendingSave?.save.text === post.text;
    return this.#drafts.createEntry(isPending ? { ...getSavedPost(pendingSave), config: post.config } : post);
  }

  /** The latest post that the user responded to and that is not in `#history`. */
  async #fetchPrevious() {
    const heldIds = this.#getHeldIds();
    const isPrevious = ({ post }) => post.project === this.#project && !heldIds.includes(post.id);
    const pendingSave = this.#outbox.pendingSaves.findLast(isPrevious);
    if (pendingSave) {
      const { post } = pendingSave;
      return this.#createEntry({ ...post, config: this.#config ?? post.config });
    }
    try {
      const payload = { project: this.#project, held_ids: heldIds };
      const { post } = await callServer("annotate_get_previous_post", payload);
      return this.#getHeldIds().includes(post.id) ? null : this.#createEntry(post);
    } catch (error) {
      this.#editor.showMessage(describeError(error));
      return null;
    }
  }

  /** @param {string} postId */
  async #openDraft(postId) {
    try {
      const post = postId !== this.#editor.entry?.post.id && (await this.#drafts.fetchPost(postId));
      if (post) this.#showNow(this.#createEntry(post));
    } catch (error) {
      this.#editor.showMessage(describeError(error));
    }
  }

  /**
   * Replace the held posts that have been on screen by their current versions.
   * @param {string} [invalidId] A post to replace even if its version is unchanged.
   */
  async #reloadShownPosts(invalidId) {
    const shownIds = this.#getHeldEntries().flatMap(({ post, wasShown }) => (wasShown ? [post.id] : []));
    if (!shownIds.length) return;
    for (const post of await fetchPosts(shownIds.slice(0, MAX_HISTORY_LENGTH))) {
      const isOutdated = (entry) =>
        entry?.post.id === post.id &&
        entry.post.savedAs !== "decision" &&
        (post.id === invalidId || entry.post.version !== post.version);
      const reload = (entry) => (isOutdated(entry) ? { ...this.#createEntry(post), wasShown: true } : entry);
      this.#upcoming = this.#upcoming.map(reload);
      if (isOutdated(this.#editor.entry)) this.#editor.show(this.#createEntry(post));
    }
  }

  /** @param {string} name */
  #switchProject(name) {
    this.#project = name;
    setCurrentProject(name);
    this.#upcoming = [];
    this.#history = [];
    this.#config = null;
    this.#prefetchRequest = null;
    this.#saveStatus.render();
    this.#showNext();
    this.#editor.focus();
  }

  /**
   * Show `entry` now, and the current entry after it.
   * @param {Entry} entry
   */
  #showNow(entry) {
    const isOtherPost = ({ post }) => post.id !== entry.post.id;
    this.#upcoming = this.#getHeldEntries().filter(isOtherPost);
    this.#history = this.#history.filter(isOtherPost);
    this.#editor.show(entry);
  }

  #showNext() {
    const entry = this.#upcoming.shift();
    if (entry) this.#editor.show(entry);
    else this.#editor.showPlaceholder(createPlaceholder("Fetching posts…"));
    if (this.#upcoming.length <= PREFETCH_THRESHOLD) requestAnimationFrame(() => this.#prefetch());
  }

  /** @param {Post} savedPost A post that another tab saved, and that this tab may hold too. */
  #onExternalSave(savedPost) {
    const isOtherPost = ({ post }) => post.id !== savedPost.id;
    this.#upcoming = this.#upcoming.filter(isOtherPost);
    this.#history = this.#history.filter(isOtherPost);
    const { entry } = this.#editor;
    if (!entry || isOtherPost(entry)) return;
    if (!entry.draft.isModified) return this.#showNext();
    this.#editor.showMessage("You answered this post in another tab, after you began this edit.");
  }

  /** @param {Post} discardedPost Its entries hold an annotation that was never stored. */
  #onDiscardedSave(discardedPost) {
    this.#history = this.#history.filter(({ post }) => post.id !== discardedPost.id);
    const entry = this.#getHeldEntries().find(({ post }) => post.id === discardedPost.id);
    if (!entry) return;
    Object.assign(entry.post, { originLabel: "Not saved", savedAs: null });
    entry.wasSaved = false;
    this.#reloadShownPosts(discardedPost.id).catch((error) => this.#editor.showMessage(describeError(error)));
  }

  #getHeldEntries() {
    return [this.#editor.entry, ...this.#upcoming].filter(Boolean);
  }

  #getHeldIds() {
    return this.#getHeldEntries().map(({ post }) => post.id);
  }

  /** The posts that the server must not hand out to this tab again. */
  #getExcludedIds() {
    return [...this.#getHeldIds(), ...this.#outbox.pendingSaves.map(({ post }) => post.id)];
  }

  async #prefetch() {
    if (this.#prefetchRequest || !this.#project) return;
    // After a pause the upcoming posts may be leased to someone else, so they are requested again.
    const isExpired = Date.now() - this.#prefetchedAt > PREFETCH_MAX_AGE_MS;
    const expired = this.#upcoming.filter((entry) => isExpired && !entry.wasShown);
    const held_ids = this.#getExcludedIds().filter((id) => !expired.some(({ post }) => post.id === id));
    // The first request is for one post: it returns sooner, and leaves work for other annotators.
    const missingCount = Math.max(PREFETCH_COUNT - this.#upcoming.length + expired.length, 0);
    const count = this.#editor.entry ? missingCount : 1;
    const request = callServer("annotate_lease_posts", { project: this.#project, held_ids, count });
    this.#prefetchRequest = request;
    const reply = await request.catch((error) => ({ error }));
    if (request !== this.#prefetchRequest) return; // The project has changed.
    this.#prefetchRequest = null;
    if (reply.error) return this.#showIfIdle("No post to show", describeError(reply.error));

    this.#prefetchedAt = Date.now();
    this.#upcoming = this.#upcoming.filter((entry) => entry.wasShown || !expired.includes(entry));
    this.#applyConfig(reply.config);
    this.#renderProgress(reply);
    // An expired post that was shown while the request was in flight must not be queued again.
    const shownIds = expired.filter((entry) => entry.wasShown).map(({ post }) => post.id);
    const excludedIds = new Set([...this.#getExcludedIds(), ...shownIds]);
    const newPosts = reply.posts.filter((post) => !excludedIds.has(post.id));
    this.#upcoming.push(...newPosts.map((post) => this.#createEntry({ ...post, config: this.#config })));
    if (!this.#editor.entry && this.#upcoming.length) return this.#showNext();
    this.#showIfIdle(
      "Nothing left for you here",
      reply.progress.done < reply.progress.total
        ? "The other posts were skipped or flagged, or are waiting for other people."
        : "Every post has its label. Check them on the Review page, or export them from Data.",
    );
  }

  /** @param {LabelConfig} config The project's current settings, which held posts take on. */
  #applyConfig(config) {
    if (JSON.stringify(config) === JSON.stringify(this.#config)) return;
    this.#config = config;
    for (const { post } of [...this.#getHeldEntries(), ...this.#history]) {
      if (post.project === this.#project) post.config = config;
    }
    this.#editor.requestRender();
  }

  #showIfIdle(title, advice) {
    if (!this.#editor.entry) this.#editor.showPlaceholder(createPlaceholder(title, createParagraph(advice)));
  }

  #renderProgress({ progress, model_error }) {
    this.#modelError.textContent = model_error ?? "";
    if (progress.project === this.#project) this.#progressBar.setProgress(progress);
  }
}
