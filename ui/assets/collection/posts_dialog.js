// The posts behind a number, in a modal dialog.

import { formatCount } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { renderPost } from "../shared/post_view.js";
import { callQueued, describeError } from "../shared/rpc.js";
import { createAction } from "./fields.js";

function renderCard({ record, selected, cells }) {
  const post = el("div");
  renderPost(post, record, { compact: true, selected: selected ?? undefined });
  const items = cells.map(([name, value]) =>
    el("div", {}, el("dt", {}, name), el("dd", { dir: "auto" }, value)),
  );
  return el("div", { class: "al-card" }, post, items.length > 0 && el("dl", { class: "co-cells" }, items));
}

/**
 * @param {HTMLElement} parent
 * @param {{token: string, query: object, selection: object}} request
 */
export function showPosts(parent, request) {
  const title = el("h3", { role: "status" }, "Loading the posts…");
  const list = el("div", { class: "co-posts" });
  const loadPage = async () => {
    try {
      const page = await callQueued("collection_list_posts", { ...request, offset: list.children.length });
      title.textContent = `${page.title}: ${formatCount(page.total, "post")}`;
      list.append(...page.posts.map(renderCard));
      moreButton.hidden = list.children.length >= page.total;
    } catch (error) {
      title.textContent = describeError(error);
      moreButton.hidden = false;
    }
  };
  const moreButton = createAction("Show more", loadPage, { hidden: true, repeatable: true });
  const header = el(
    "header",
    {},
    title,
    createAction("Close", () => dialog.close()),
  );
  const dialog = el("dialog", { class: "co-dialog" }, el("div", {}, header, list, moreButton));
  dialog.addEventListener("close", () => dialog.remove());
  // Only the backdrop targets the dialog itself. A double click's second half is ignored.
  dialog.addEventListener(
    "click",
    ({ target, detail }) => target === dialog && detail === 1 && dialog.close(),
  );
  parent.append(dialog);
  dialog.showModal();
  loadPage();
}
