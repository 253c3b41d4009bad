// One post on the Review page: its label, the answers side by side, and its history.

import { createButton, createTag, formatCount } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { createImageView } from "../shared/overlay.js";
import { createComparison, createHighlightedText, createSpanChips } from "./annotation_view.js";

/** @import { Annotation, LabelConfig, Post } from "../editor/types.js" */
/** @import { NamedAnnotation } from "./annotation_view.js" */

/**
 * The reply of `review_get_post`.
 * @typedef {object} PostDetail
 * @property {Post & {split: string}} post
 * @property {Annotation | null} label The final label.
 * @property {NamedAnnotation[]} answers Each user's current annotation.
 * @property {any[]} history
 * @property {any} row
 */

const KIND_DESCRIPTIONS = {
  label: "labelled",
  decision: "decided",
  skip: "skipped",
  flag: "flagged",
  unflag: "cleared the flag",
};
const DATE_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {{state: string, state_name: string, flagged: boolean}} row */
export const createStateTags = ({ state, state_name, flagged }) => [
  createTag(state_name, state === "disputed" ? "warning" : "plain"),
  flagged && createTag("Flagged", "warning"),
];

/** @type {(response: any, config: LabelConfig) => HTMLElement} */
function createHistoryItem({ user, kind, annotation, comment, created_at, current }, config) {
  return el(
    "li",
    {},
    el("time", { class: "al-muted" }, DATE_FORMAT.format(created_at * 1000)),
    el("span", {}, el("b", {}, user), ` ${KIND_DESCRIPTIONS[kind]}`),
    annotation && !current && createTag("Replaced"),
    annotation && createSpanChips(annotation, config),
    comment && el("q", { dir: "auto" }, comment),
  );
}

/**
 * @param {PostDetail} detail
 * @param {object} actions
 * @param {(annotation: Annotation) => unknown} actions.decide
 * @param {(annotation?: NamedAnnotation) => unknown} actions.edit
 * @param {() => unknown} actions.unflag
 * @param {(() => unknown) | null} actions.erase
 */
export function createPostDetail({ post, label, answers, history, row }, actions) {
  const imageView = createImageView();
  imageView.setImage(post.picture);
  imageView.showAspect(label?.aspects.find((aspect) => aspect.box));
  const createSection = (title, body) => el("section", {}, el("h3", {}, title), body);
  const answerActions = { "Use this": actions.decide, "Edit this": actions.edit };
  const historyItems = history.map((response) => createHistoryItem(response, post.config));
  return [
    el(
      "div",
      { class: "ed-about" },
      el("span", { class: "ed-name" }, post.name),
      createStateTags(row),
      createTag(`${post.split} split`),
      post.copies > 0 && createTag(formatCount(post.copies, "copy", "copies")),
    ),
    el(
      "div",
      { class: "rv-post" },
      createHighlightedText(post.text, label, imageView.showAspect),
      imageView.element,
    ),
    post.picture_notice && el("p", { class: "al-notice" }, post.picture_notice),
    label && post.config.fields.length > 0 && createSpanChips(label, post.config),
    el(
      "div",
      { class: "ed-group" },
      createButton("Open in the editor", () => actions.edit(), { class: "ed-button ed-primary" }),
      post.flagged && createButton("Clear the flag", actions.unflag),
      actions.erase && createButton("Erase…", actions.erase, { class: "ed-button rv-erase" }),
    ),
    answers.length > 1 &&
      createSection("Side by side", createComparison(post, answers, answerActions, imageView.showAspect)),
    createSection(
      "History",
      history.length
        ? el("ol", { class: "rv-history" }, historyItems)
        : el("p", { class: "al-muted" }, "Nobody has answered this post yet."),
    ),
  ].filter(Boolean);
}
