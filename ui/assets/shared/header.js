// The bar above the pages: the product's name, the link to the docs, the account, and notices.

import { el, openTab, watchValue } from "./dom.js";

const REFRESH_INTERVAL_MS = 10_000;

/** POST `body` and reload on success. Resolves to the error message otherwise. */
async function submitAndReload(path, body) {
  try {
    const response = await fetch(new URL(path, document.baseURI), { method: "POST", body });
    if (!response.ok) return (await response.json()).error;
    location.reload();
  } catch {
    return "The app did not answer. Check your connection and try again.";
  }
}

/** Resolves to undefined if the server does not answer. */
async function fetchHeaderState() {
  try {
    const response = await fetch(new URL("gradio_api/run/shell_get_header_state", document.baseURI), {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ data: [] }),
    });
    return (await response.json()).data?.[0];
  } catch {
    return undefined;
  }
}

/** @param {"password" | "token"} loginMethod */
function createLoginDialog(loginMethod) {
  const alert = el("p", { class: "al-notice", role: "alert", hidden: true });
  const createField = (label, attributes) =>
    el("label", {}, label, el("input", { required: true, ...attributes }));
  const fields =
    loginMethod === "token"
      ? [
          el("input", { type: "hidden", name: "username", value: "local" }),
          createField("Token, or the link that holds it", { name: "password", type: "password" }),
        ]
      : [
          createField("Name", { name: "username", autocomplete: "username", autocapitalize: "none" }),
          createField("Password", { name: "password", type: "password", autocomplete: "current-password" }),
        ];
  const form = el(
    "form",
    {},
    el("h2", {}, "Sign in"),
    fields,
    alert,
    el(
      "div",
      { class: "al-actions" },
      el("button", { class: "al-button", type: "button", onclick: () => dialog.close() }, "Cancel"),
      el("button", { class: "al-button al-primary" }, "Sign in"),
    ),
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const body = new URLSearchParams(/** @type {any} */ (new FormData(form)));
    alert.textContent = (await submitAndReload("login", body)) ?? "";
    alert.hidden = !alert.textContent;
  });
  const dialog = el("dialog", { class: "al-dialog" }, form);
  return dialog;
}

function createAccountControls({ name, role, signed_in: isSignedIn, login_method: loginMethod }) {
  if (isSignedIn) {
    return [
      el(
        "span",
        { class: "al-account-name" },
        el("b", {}, name),
        el("span", { class: "al-muted" }, ` ${role}`),
      ),
      el("button", { class: "al-button", onclick: () => submitAndReload("logout") }, "Sign out"),
    ];
  }
  if (!loginMethod) return [];
  // Browsers may refuse cookies to a page that another site frames, as a Space's page does.
  if (window.self !== window.top) {
    return [el("a", { class: "al-button", href: location.href, target: "_blank" }, "Sign in ↗")];
  }
  const dialog = createLoginDialog(loginMethod);
  return [el("button", { class: "al-button", onclick: () => dialog.showModal() }, "Sign in"), dialog];
}

export function mount(component) {
  const account = el("div", { class: "al-account" });
  const notices = el("div", { class: "al-notices", role: "status" });
  const docsUrl = new URL("manual/", document.baseURI);
  component.element.replaceChildren(
    el(
      "header",
      { class: "al-header" },
      el("img", { src: new URL("logo.svg", import.meta.url), alt: "" }),
      el("h1", {}, "AspectLens"),
      el("p", { class: "al-muted" }, "What a post is about, and how it feels about each thing"),
      el("a", { class: "al-docs-link", href: docsUrl, target: "_blank" }, "Docs"),
      account,
    ),
    notices,
  );
  // The URL as it was loaded: opening a tab rewrites the current one.
  const loadedUrl = new URL(performance.getEntriesByType("navigation")[0].name);
  const requestedPage = loadedUrl.searchParams.get("tab");
  let renderedState = null;

  function render(state) {
    if (!state || JSON.stringify(state) === JSON.stringify(renderedState)) return;
    if (!renderedState && state.pages.includes(requestedPage)) openTab(requestedPage);
    renderedState = state;
    account.replaceChildren(...createAccountControls(state));
    notices.replaceChildren(...state.notices.map((text) => el("p", { class: "al-notice" }, text)));
    component.element.dataset.role = state.role;
  }

  /** A member's session can end in another tab, and a notice can appear at any time. */
  async function refresh() {
    if (renderedState && renderedState.role !== "visitor" && !document.hidden) {
      render(await fetchHeaderState());
    }
  }

  watchValue(component, render);
  setInterval(refresh, REFRESH_INTERVAL_MS);
  document.addEventListener("visibilitychange", refresh);
  window.addEventListener("focus", refresh);
}
