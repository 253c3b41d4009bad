import { createAlert, createButton, isVisible } from "./controls.js";
import { el } from "./dom.js";
import { callServer, describeError } from "./rpc.js";

/**
 * Each time `element` becomes visible, call `endpoint` and pass its reply to the view's `open`.
 * @param {HTMLElement} element
 * @param {string} endpoint
 * @param {(reply: any) => {element: HTMLElement, open: (reply: any) => unknown}} createView
 *   Called with the first reply.
 * @returns {() => void} A function that opens the view again.
 */
export function mountPage(element, endpoint, createView) {
  const banner = el("div", { role: "alert" });
  const page = el("div", { class: "ed-page" }, banner);
  element.append(page);
  let view;
  let lastOpen = Promise.resolve();

  async function openView() {
    try {
      const reply = await callServer(endpoint);
      if (!view) {
        view = createView(reply);
        page.append(view.element);
      }
      await view.open(reply);
      banner.replaceChildren();
    } catch (error) {
      const retryButton = createButton("Try again", scheduleOpen);
      banner.replaceChildren(createAlert(describeError(error), retryButton));
    }
  }

  function scheduleOpen() {
    if (isVisible(page)) lastOpen = lastOpen.then(openView);
  }

  let wasVisible = false;
  new ResizeObserver(() => {
    if (!wasVisible) scheduleOpen();
    wasVisible = isVisible(page);
  }).observe(page);
  return scheduleOpen;
}
