// The state of the user's work: a status line, and a banner for saves that need attention.

import { createAlert, createButton, formatCount } from "../shared/controls.js";
import { el } from "../shared/dom.js";

/** @import { Outbox } from "./outbox.js" */
/** @import { PendingSave } from "./types.js" */

const MAX_ALERT_COUNT = 5;
const OVERRULED_MESSAGE =
  "A reviewer has already decided this post, and that label stands. " +
  "Your correction is stored, and the post is flagged for the reviewer.";

/** @param {string} text */
const quoteText = (text) => el("q", { dir: "auto" }, text);

export class SaveStatus {
  line = el("span", { class: "ed-saves" });
  banner = el("div", { class: "ed-banner", role: "alert" });
  #outbox;
  #actions;
  #renderedAlerts;

  /**
   * @param {Outbox} outbox
   * @param {EventTarget} drafts
   * @param {object} actions
   * @param {(pendingSave: PendingSave) => unknown} actions.openRefusedSave
   * @param {() => string[]} actions.listDraftIds The posts that have an unsaved edit.
   * @param {(postId: string) => unknown} actions.openDraft
   * @param {() => string | undefined} actions.getShownId The post that is in the editor.
   */
  constructor(outbox, drafts, actions) {
    this.#outbox = outbox;
    this.#actions = actions;
    for (const source of [outbox, drafts]) source.addEventListener("change", () => this.render());
  }

  render() {
    const { pendingSaves } = this.#outbox;
    const refusedSaves = pendingSaves.filter(({ refused }) => refused);
    this.#renderLine(pendingSaves.length, refusedSaves.length);
    this.#renderBanner(pendingSaves.length, refusedSaves);
  }

  #renderLine(pendingCount, refusedCount) {
    const setState = (state, content) => {
      Object.assign(this.line.dataset, { state, pending: pendingCount });
      this.line.replaceChildren(content);
    };
    if (refusedCount) return setState("refused", `${formatCount(pendingCount, "save")} not stored`);
    if (pendingCount) return setState("pending", `${formatCount(pendingCount, "save")} pending`);
    const draftIds = this.#actions.listDraftIds();
    if (!draftIds.length) return setState("saved", "All saved");
    const openNextDraft = () => {
      const nextIndex = draftIds.indexOf(this.#actions.getShownId()) + 1;
      return this.#actions.openDraft(draftIds[nextIndex % draftIds.length]);
    };
    const label = formatCount(draftIds.length, "unsaved edit");
    setState("unsaved", createButton(label, openNextDraft, { class: "ed-link" }));
  }

  #renderBanner(pendingCount, refusedSaves) {
    const { blockedReason, overruledPosts } = this.#outbox;
    const isBlocked = blockedReason && pendingCount > 0;
    const overruled = overruledPosts.list();
    // A retry must not rebuild the banner under the pointer, nor have a screen reader repeat it.
    const reasons = refusedSaves.map(({ save, refused }) => [save.key, refused]);
    const alerts = JSON.stringify([reasons, overruled, isBlocked && [blockedReason, pendingCount]]);
    if (alerts === this.#renderedAlerts) return;
    this.#renderedAlerts = alerts;
    const createOverruledAlert = ([postId, text]) =>
      createAlert(
        [OVERRULED_MESSAGE, quoteText(text)],
        createButton("Dismiss", () => overruledPosts.discard(postId)),
      );
    this.banner.replaceChildren(
      ...(isBlocked ? [this.#createBlockedAlert(pendingCount)] : []),
      ...refusedSaves.slice(0, MAX_ALERT_COUNT).map((refused) => this.#createRefusedAlert(refused)),
      ...overruled.slice(0, MAX_ALERT_COUNT).map(createOverruledAlert),
    );
  }

  /** @param {PendingSave} pendingSave */
  #createRefusedAlert(pendingSave) {
    const { post, refused, code } = pendingSave;
    const discard = () => confirm("Discard this edit?") && this.#outbox.discard(pendingSave);
    return createAlert(
      [el("strong", {}, "Not saved. "), refused, quoteText(post.text)],
      code !== "conflict" && createButton("Try again", () => this.#outbox.retry()),
      createButton("Open", () => this.#actions.openRefusedSave(pendingSave)),
      createButton("Discard", discard),
    );
  }

  #createBlockedAlert(pendingCount) {
    const { blockedReason, user } = this.#outbox;
    const kept = `${formatCount(pendingCount, "save is", "saves are")} kept in this browser`;
    if (blockedReason === "offline") {
      return createAlert(`The server cannot be reached. ${kept}, to be sent when it is back.`);
    }
    return createAlert(
      `You are signed out. ${kept}, to be sent when ${user} signs in again.`,
      createButton("Reload to sign in", () => location.reload()),
    );
  }
}
