// The parts of a summary. Every number is a button that opens its posts.

import { formatCount } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { createDisclosure, formatNumber } from "./fields.js";

const SIGNIFICANCE_MARKS = { higher: " ▲", lower: " ▼" };

/**
 * @typedef {object} RenderContext
 * @property {(selection: object) => void} showPosts
 * @property {import("./plots.js").PlotGroup} plots
 * @property {Set<string>} openKeys
 */

/** @param {RenderContext} context */
function createLink(context, selection, attributes, ...children) {
  const onclick = () => context.showPosts(selection);
  return el("button", { type: "button", class: "co-link", onclick, ...attributes }, ...children);
}

export function createCard(key, title, ...children) {
  return el("section", { class: "al-card co-card", "data-section": key }, el("h3", {}, title), ...children);
}

/** @param {RenderContext} context */
export function renderTotals(context, { share_headers, rows }) {
  const tiles = rows[0].shares.map((share, index) =>
    createLink(
      context,
      share.selection,
      { class: "co-tile", "data-overall": share.selection.polarity },
      el("span", {}, share_headers[index]),
      el("b", {}, share.text),
      el(
        "small",
        { title: "The 95% interval" },
        `${formatCount(share.count, "post")} · ${share.interval_text}`,
      ),
    ),
  );
  return el("div", { class: "co-tiles" }, tiles);
}

/** @param {RenderContext} context */
export function renderStatements(context, statements) {
  const items = statements.map(({ text, selection }) =>
    el(
      "li",
      { "data-overall": selection?.polarity ?? "none" },
      selection ? createLink(context, selection, {}, text) : text,
    ),
  );
  return items.length > 0 && el("ul", { class: "co-statements" }, items);
}

/** @param {RenderContext} context */
function renderTable(context, { title, label_header, share_headers, rows }) {
  const renderShare = (share) =>
    createLink(
      context,
      share.selection,
      {},
      el("b", {}, share.text, SIGNIFICANCE_MARKS[share.significance]),
      el("small", {}, `${formatNumber(share.count)} · ${share.interval_text}`),
    );
  const renderRow = (row) =>
    el(
      "tr",
      {},
      el("th", {}, el("bdi", {}, row.label)),
      el("td", {}, createLink(context, row.selection, {}, formatNumber(row.post_count))),
      row.shares.map((share) => el("td", {}, renderShare(share))),
    );
  const headers = [label_header, "Posts", ...share_headers].map((text) => el("th", {}, el("bdi", {}, text)));
  const parts = [
    el("caption", {}, title),
    el("thead", {}, el("tr", {}, headers)),
    el("tbody", {}, rows.map(renderRow)),
  ];
  return el("div", { class: "co-scroll" }, el("table", { class: "co-table" }, parts));
}

/** @param {RenderContext} context */
export function renderSection(context, key, section, ...controls) {
  if (!section) return null;
  const { title, note, statements, figures, tables } = section;
  const visibleControls = controls.filter(Boolean);
  const [firstFigure, ...otherFigures] = figures.map((figure) => context.plots.createFigure(figure, title));
  return createCard(
    key,
    title,
    el("p", { class: "al-muted co-note" }, note),
    visibleControls.length > 0 && el("div", { class: "co-row" }, visibleControls),
    el("div", { class: "co-figures" }, renderStatements(context, statements), firstFigure, otherFigures),
    tables.length > 0 &&
      createDisclosure(
        context.openKeys,
        key,
        "The numbers",
        tables.map((table) => renderTable(context, table)),
      ),
  );
}

/** @param {RenderContext} context */
export function renderQuotes(context, groups) {
  const renderQuote = ({ html, source }) => {
    const quote = el("blockquote");
    quote.innerHTML = html; // services/post_html.py has escaped the post's text.
    quote.append(el("small", {}, source));
    return quote;
  };
  const renderGroup = ({ title, share, quotes }) => {
    const { selection, text } = share;
    const link = createLink(context, selection, {}, `${selection.polarity} in ${text} of posts`);
    const heading = el("h4", {}, el("bdi", {}, title), " ", link);
    return el("div", { "data-overall": selection.polarity }, heading, quotes.map(renderQuote));
  };
  const note =
    "Typical and varied. Shaded words are what is evaluated; underlined words carry the evaluation.";
  const parts = [
    el("p", { class: "al-muted co-note" }, note),
    el("div", { class: "co-quotes" }, groups.map(renderGroup)),
  ];
  return groups.length > 0 && createCard("quotes", "In their words", parts);
}
