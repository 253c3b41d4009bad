// Saves that the server has not acknowledged. They stay in localStorage until it has, so they
// survive a lost connection, a reload and a new login. Each has its own storage key, so tabs do not
// overwrite each other, and an idempotency key, so the server stores it once.

import { DraftStore } from "../shared/drafts.js";
import { ApiError, callServer, SignedOutError } from "../shared/rpc.js";

/** @import { PendingSave, Post, UserResponse } from "./types.js" */

const RETRY_INTERVAL_MS = 2000;
const PREFIX = "aspectlens.outbox.";
/** @type {Map<string, Outbox>} */
const outboxes = new Map();

const createIdempotencyKey = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(16).padStart(8, "0")).join(
    "",
  );

/** @param {UserResponse} response */
export const hasAnnotation = ({ kind }) => kind === "label" || kind === "decision";

/**
 * The post with the annotation of its pending save. Saving it again, on any page, produces the
 * same kind of response, based on this one.
 * @param {PendingSave} pendingSave
 * @returns {Post}
 */
export function getSavedPost({ post, save }) {
  if (!hasAnnotation(save)) return post;
  const { aspects, implicit_aspects, kind, key } = save;
  return { ...post, aspects, implicit_aspects, savedAs: kind, baseKey: key };
}

/**
 * Events: "change"; "acknowledged", with the reply and its `save` as detail; "discarded" and
 * "external" (another tab added a save), with the `PendingSave` as detail.
 */
export class Outbox extends EventTarget {
  /** @type {null | "offline" | "signed-out"} */
  blockedReason = null;
  #prefix;
  #isFlushing = false;

  /** @param {string} user */
  constructor(user) {
    super();
    this.user = user;
    /** The text of each post whose save was stored but overruled, until the user dismisses it. */
    this.overruledPosts = new DraftStore(`overruled ${user}`);
    this.overruledPosts.addEventListener("change", () => this.#dispatch("change"));
    this.#prefix = `${PREFIX}${encodeURIComponent(user)}/`;
    addEventListener("online", () => this.flush());
    addEventListener("storage", ({ key, oldValue, newValue }) => {
      if (!key?.startsWith(this.#prefix)) return;
      if (newValue && !oldValue) this.#dispatch("external", JSON.parse(newValue));
      this.#dispatch("change");
    });
    setInterval(() => this.blockedReason !== "signed-out" && this.flush(), RETRY_INTERVAL_MS);
    this.retry();
  }

  /** @returns {PendingSave[]} Oldest first. */
  get pendingSaves() {
    return Object.keys(localStorage)
      .filter((storageKey) => storageKey.startsWith(this.#prefix))
      .map((storageKey) => JSON.parse(localStorage.getItem(storageKey)))
      .filter(Boolean)
      .sort((a, b) => a.save.revision - b.save.revision);
  }

  /**
   * The latest pending save of an annotation of `post`.
   * @param {Post} post
   */
  findPendingAnnotation(post) {
    return this.pendingSaves.findLast(({ save }) => save.post_id === post.id && hasAnnotation(save));
  }

  /**
   * @param {Post} post
   * @returns {string | null} The state of the annotation that `post` holds, if it is pending.
   */
  describeSaveState(post) {
    const pendingSave = post.baseKey && this.findPendingAnnotation(post);
    if (!pendingSave) return null;
    return pendingSave.refused ? "Not saved" : "Save pending";
  }

  /**
   * Store a response and send it. Throws a DOMException if the browser's storage is full.
   * @param {Post} post Its `revision` and `baseKey` are updated.
   * @param {UserResponse} response
   */
  add(post, response) {
    /** @param {PendingSave} pendingSave */
    const isReplaced = ({ refused, save }) =>
      refused &&
      save.post_id === post.id &&
      (hasAnnotation(response) ? hasAnnotation(save) : save.kind === response.kind);
    const replacedSaves = this.pendingSaves.filter(isReplaced);
    // The server does not know the key of a refused save, so this one takes over that save's base.
    let baseKey = post.baseKey ?? null;
    for (const { save } of replacedSaves.toReversed()) {
      if (save.key === baseKey) baseKey = save.base_key ?? null;
    }
    // Revisions order a user's saves of a post, even if this computer's clock is behind.
    const revision = Math.max(Date.now(), (post.revision ?? 0) + 1);
    const save = {
      ...response,
      kind: (hasAnnotation(response) && post.savedAs) || response.kind,
      key: createIdempotencyKey(),
      user: this.user,
      post_id: post.id,
      text: post.text,
      suggestion_id: post.suggestion?.id ?? null,
      revision,
      base_version: post.version ?? null,
      base_key: baseKey,
    };
    const { id, model, warning } = post.suggestion ?? {};
    const suggestion = post.suggestion && { id, model, warning, aspects: [] };
    const config = post.config && { ...post.config, guidelines: "" };
    this.#write({ save, post: { ...post, config, suggestion, revision } });
    post.revision = revision;
    if (hasAnnotation(save)) post.baseKey = save.key;
    for (const replacedSave of replacedSaves) this.#remove(replacedSave);
    this.#dispatch("change");
    requestAnimationFrame(() => setTimeout(() => this.flush())); // After the next post is painted.
  }

  /** @param {PendingSave} pendingSave */
  discard(pendingSave) {
    this.#remove(pendingSave);
    this.#dispatch("discarded", pendingSave);
    this.#dispatch("change");
  }

  /** Send the refused saves again. */
  retry() {
    for (const { refused, save, post } of this.pendingSaves) {
      if (refused) this.#write({ save, post });
    }
    this.#dispatch("change");
    this.flush();
  }

  async flush() {
    if (this.#isFlushing) return;
    this.#isFlushing = true;
    try {
      let pendingSave;
      do pendingSave = this.pendingSaves.find(({ refused, passing }) => !refused || passing);
      while (pendingSave && (await this.#send(pendingSave)));
      this.#setBlockedReason(null);
    } catch (error) {
      this.#setBlockedReason(error instanceof SignedOutError ? "signed-out" : "offline");
    } finally {
      this.#isFlushing = false;
    }
  }

  /**
   * @param {"change" | "acknowledged" | "discarded" | "external"} type
   * @param {(detail: any) => unknown} listener
   */
  on(type, listener) {
    this.addEventListener(type, (event) => listener(/** @type {CustomEvent} */ (event).detail));
  }

  /**
   * @param {PendingSave} pendingSave
   * @returns {Promise<boolean>} Whether to go on to the next save now.
   */
  async #send(pendingSave) {
    const { save } = pendingSave;
    try {
      const reply = await callServer("annotate_save", save);
      this.blockedReason = null;
      this.#remove(pendingSave);
      if (reply.overruled) this.overruledPosts.save(save.post_id, save.text);
      this.#dispatch("change");
      this.#dispatch("acknowledged", { ...reply, save });
      return true;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const wasDiscarded = localStorage.getItem(this.#prefix + save.key) === null;
      if (wasDiscarded) return true;
      const { message, retryable, code } = error;
      this.#write({ ...pendingSave, refused: message, passing: retryable, code });
      this.#dispatch("change");
      return !retryable;
    }
  }

  /** @param {PendingSave} pendingSave */
  #write(pendingSave) {
    localStorage.setItem(this.#prefix + pendingSave.save.key, JSON.stringify(pendingSave));
  }

  /** @param {PendingSave} pendingSave */
  #remove({ save }) {
    localStorage.removeItem(this.#prefix + save.key);
  }

  #setBlockedReason(blockedReason) {
    if (blockedReason === this.blockedReason) return;
    this.blockedReason = blockedReason;
    this.#dispatch("change");
  }

  #dispatch(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}

/**
 * The page's one outbox for `user`. It starts sending when it is created.
 * @param {string} user
 */
export function getOutbox(user) {
  if (!outboxes.has(user)) outboxes.set(user, new Outbox(user));
  return outboxes.get(user);
}

/** The number of pending saves in this browser, of all users. */
export const countPendingSaves = () =>
  Object.keys(localStorage).filter((storageKey) => storageKey.startsWith(PREFIX)).length;

/** Send the saves that an earlier visit left, whichever page is open. */
export async function resumeSaving() {
  if (!countPendingSaves()) return;
  try {
    const { user } = await callServer("annotate_get_session");
    if (user) getOutbox(user);
  } catch {
    setTimeout(resumeSaving, RETRY_INTERVAL_MS);
  }
}
