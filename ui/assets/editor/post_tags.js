// The editor's descriptions of the post on screen, and of its selection.

import { createButton, createTag, formatCount } from "../shared/controls.js";
import { el } from "../shared/dom.js";

/** @import { Draft } from "./draft.js" */
/** @import { Entry, Post } from "./types.js" */

/** @param {Post} post */
function describeOrigin({ aspects, originLabel, suggestion }) {
  if (aspects) return originLabel ?? "Stored label";
  if (!suggestion) return null;
  return suggestion.model ? `Suggested by ${suggestion.model}` : "Imported suggestion";
}

/**
 * The line that says where the annotation on screen comes from, and whether it is saved.
 * @param {Entry} entry
 * @param {string | null} saveState From `EditorSession.getSaveState`.
 * @param {() => void} discardEdit
 */
export function createPostTags({ post, draft }, saveState, discardEdit) {
  const origin = saveState ?? describeOrigin(post);
  const discardAttributes = { class: "ed-link", "aria-label": "Discard the edit" };
  const originTags = draft.isModified
    ? [createTag("Unsaved edit", "warning"), createButton("Discard", discardEdit, discardAttributes)]
    : [origin && createTag(origin)];
  return [
    el("span", { class: "ed-name" }, post.name),
    ...originTags,
    post.copies > 0 && createTag(`Also labels ${formatCount(post.copies, "copy", "copies")}`),
    post.decided && createTag("Decided by a reviewer"),
    post.flagged && createTag("Flagged", "warning"),
  ].filter(Boolean);
}

/**
 * The text for screen readers.
 * @param {Draft} draft
 */
export function describeSelection({ cursor, selected, segments }) {
  if (cursor) return `${segments.slice(cursor)}, not marked`;
  return selected ? `${selected.text}, ${selected.kind}, ${selected.polarity ?? "no polarity"}` : "";
}
