// Creates the editor's entries, and keeps their unsaved edits in a `DraftStore`.

import { DraftStore } from "../shared/drafts.js";
import { callQueued, callServer } from "../shared/rpc.js";
import { extractAnnotation, getConfig, isSameAnnotation } from "./annotation.js";
import { Draft } from "./draft.js";
import { preloadImage } from "./image_pane.js";
import { getSavedPost, hasAnnotation } from "./outbox.js";

/** @import { Entry, PendingSave, Post, TextRange } from "./types.js" */

const STALE_DRAFT_MESSAGE =
  "Your unsaved edit is restored, but it started from a different label. Undo shows this one.";
const REOPENED_MESSAGE = "This is your edit. Undo shows what is stored now.";

/**
 * @param {Post} post
 * @returns {Entry}
 */
export const createEntry = (post) => ({
  post,
  draft: new Draft(post),
  image: preloadImage(post.picture),
});

/** @type {(post: Post, range: TextRange) => Promise<any>} */
export const predictStoredSpan = (post, range) =>
  callQueued("annotate_predict_span", { post_id: post.id, ...range });

/**
 * The current versions of those of the posts that still exist.
 * @param {string[]} postIds
 * @param {boolean} [review] Whether to start from the final label, as a decision does.
 * @returns {Promise<Post[]>}
 */
export const fetchPosts = async (postIds, review = false) =>
  (await callServer("annotate_get_posts", { post_ids: postIds, review })).posts;

/**
 * An entry with the edit of a refused save applied to the current version of its post.
 * @param {PendingSave} pendingSave
 */
export async function reopenRefusedSave(pendingSave) {
  const { save } = pendingSave;
  const [post] = await fetchPosts([save.post_id], save.kind === "decision").catch(() => []);
  if (post?.text !== save.text) return createEntry(getSavedPost(pendingSave));
  if (!hasAnnotation(save)) return createEntry(post);
  const entry = createEntry({ ...post, savedAs: save.kind });
  entry.draft.replace(save);
  if (entry.draft.isModified) entry.message = REOPENED_MESSAGE;
  return entry;
}

/** One user's unsaved edits of posts on one page. */
export class PostDrafts extends DraftStore {
  #legacyPrefix;

  /**
   * @param {"annotate" | "review"} page
   * @param {string} user
   */
  constructor(page, user) {
    super(`${page} ${user}`);
    this.#legacyPrefix = page === "annotate" && `aspectlens.unsaved.${encodeURIComponent(user)}/`;
  }

  /**
   * An entry for `post`, with its unsaved edit applied if it has one.
   * @param {Post} post
   */
  createEntry(post) {
    const entry = createEntry(post);
    const legacyDraft = this.#takeLegacyDraft(post);
    const stored = this.load(post.id) ?? legacyDraft;
    // After a backup is restored, the same id may belong to another post.
    if (stored?.text !== post.text) return entry;
    entry.draft.replace(stored.snapshot);
    const isStale = entry.draft.isModified && !isSameAnnotation(stored.base, post, getConfig(post));
    if (isStale) entry.message = STALE_DRAFT_MESSAGE;
    if (legacyDraft || !entry.draft.isModified) this.update(entry);
    return entry;
  }

  /**
   * Store the entry's edit, or discard the stored one if the entry is unmodified.
   * @param {Entry} entry
   */
  update({ post, draft }) {
    if (!draft.isModified) return this.discard(post.id);
    const base = extractAnnotation(post, getConfig(post));
    this.save(post.id, { project: post.project, text: post.text, base, snapshot: draft.snapshot });
  }

  /** @param {string} project */
  listPostIds(project) {
    return this.list().flatMap(([postId, stored]) => (stored?.project === project ? [postId] : []));
  }

  /**
   * The current version of a post that has a draft. The draft is discarded if the post is gone.
   * @param {string} postId
   * @param {boolean} [review]
   */
  async fetchPost(postId, review) {
    const [post] = await fetchPosts([postId], review);
    if (post && post.text === this.load(postId)?.text) return post;
    this.discard(postId);
    return null;
  }

  /** The first release kept `[text, aspects]` in sessionStorage, which outlives an upgrade. */
  #takeLegacyDraft(post) {
    const json = this.#legacyPrefix && sessionStorage.getItem(this.#legacyPrefix + post.id);
    if (!json) return null;
    sessionStorage.removeItem(this.#legacyPrefix + post.id);
    const [text, aspects] = JSON.parse(json);
    return { text, base: post, snapshot: { aspects } };
  }
}
