// The People page: the accounts, and a form to add one.

import {
  createAlert,
  createButton,
  createForm,
  createInput,
  createParagraph,
  createPlaceholder,
  createSelect,
  createTag,
  setOptions,
} from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { mountPage } from "../shared/mount_page.js";
import { callServer, describeError } from "../shared/rpc.js";

/** @typedef {{name: string, role: string}} User */

const ROLE_DESCRIPTIONS = {
  annotator: "Labels posts.",
  reviewer: "Also settles disputes and sees everyone's answers.",
  admin: "Also manages data, models and people.",
};
const NO_ACCOUNTS_NOTE =
  "You are working alone, with no login. To work as a team, add yourself as the first admin; " +
  "from then on everyone signs in.";

/** @param {string} label */
const createPasswordInput = (label) =>
  createInput({
    type: "password",
    autocomplete: "new-password",
    "aria-label": label,
    placeholder: "At least 8 characters",
    required: true,
  });

/** @type {(label: string, role: string, onChange: (role: string) => unknown) => HTMLSelectElement} */
function createRoleSelect(label, role, onChange) {
  const select = createSelect(label, onChange);
  const options = Object.keys(ROLE_DESCRIPTIONS).map((name) => [name, name]);
  setOptions(select, options, role);
  return select;
}

/**
 * Reload the page after a change to the caller's own account, signing in if there is a password.
 * @param {{name: string, password?: string}} credentials
 */
async function reloadAs({ name, password }) {
  const body = new URLSearchParams({ username: name, password });
  if (password) await fetch(new URL("login", document.baseURI), { method: "POST", body });
  location.reload();
  await new Promise(() => {}); // The form stays busy until the page unloads.
}

class PeoplePage {
  #callerName;
  #hasNoAccounts;
  #status = el("div", { role: "status" });
  #list = el("div", { class: "pp-list" });
  #nameInput = createInput({ autocomplete: "off", autocapitalize: "none", required: true });
  #passwordInput = createPasswordInput("Password");
  #roleHelp = el("p", { class: "al-muted" });
  #roleSelect = createRoleSelect("Role", "annotator", () => this.#renderRoleHelp());
  #form = createForm(
    { class: "al-card pp-add" },
    () => this.#addUser(),
    el("h3", {}, "Add a person"),
    el("label", {}, "Name", this.#nameInput),
    el("label", {}, "Password", this.#passwordInput),
    el("label", {}, "Role", this.#roleSelect),
    this.#roleHelp,
    el("button", { class: "ed-button ed-primary" }, "Add"),
  );
  element = el(
    "div",
    { class: "pp" },
    this.#status,
    el("div", { class: "ed-panes" }, this.#list, this.#form),
  );

  /** @param {{caller_name: string, users: User[]}} reply */
  open({ caller_name, users }) {
    const hasNoAccounts = users.length === 0;
    if (hasNoAccounts !== this.#hasNoAccounts) this.#roleSelect.value = hasNoAccounts ? "admin" : "annotator";
    this.#callerName = caller_name;
    this.#hasNoAccounts = hasNoAccounts;
    this.#roleSelect.disabled = hasNoAccounts;
    this.#renderRoleHelp();
    const rows = hasNoAccounts
      ? [createPlaceholder("No accounts", createParagraph(NO_ACCOUNTS_NOTE))]
      : users.map((user) => this.#createRow(user));
    this.#list.replaceChildren(...rows);
  }

  #renderRoleHelp() {
    this.#roleHelp.textContent = ROLE_DESCRIPTIONS[this.#roleSelect.value];
  }

  /** @param {User} user */
  #createRow({ name, role }) {
    const updateUser = (endpoint, fields, message) => this.#submit(endpoint, { name, ...fields }, message);
    const passwordInput = createPasswordInput(`New password for ${name}`);
    const passwordForm = createForm(
      { class: "ed-inline-form", hidden: true },
      () =>
        updateUser("people_set_password", { password: passwordInput.value }, `${name} has a new password.`),
      passwordInput,
      el("button", { class: "ed-button" }, "Set password"),
    );
    const togglePasswordForm = () => {
      passwordForm.hidden = !passwordForm.hidden;
      passwordInput.focus();
    };
    const removeUser = () =>
      confirm(`Remove ${name}? Their logins end at once, and their labels stay.`) &&
      updateUser("people_remove_user", {}, `${name} was removed. Their labels stay.`);
    const setRole = (newRole) =>
      updateUser("people_set_role", { role: newRole }, `${name} is now ${newRole}.`);
    return el(
      "div",
      { class: "pp-row", "data-name": name },
      el("span", { class: "pp-name" }, el("bdi", {}, name), name === this.#callerName && createTag("you")),
      createRoleSelect(`Role of ${name}`, role, setRole),
      createButton("Password…", togglePasswordForm),
      createButton("Remove", removeUser),
      passwordForm,
    );
  }

  async #addUser() {
    const name = this.#nameInput.value.trim();
    const payload = { name, password: this.#passwordInput.value, role: this.#roleSelect.value };
    if (!(await this.#submit("people_add_user", payload, `${name} was added.`))) return;
    this.#nameInput.value = "";
    this.#passwordInput.value = "";
  }

  /** @returns {Promise<boolean>} Whether the server accepted the change. */
  async #submit(endpoint, payload, successMessage) {
    try {
      const reply = await callServer(endpoint, payload);
      if (this.#hasNoAccounts || payload.name === this.#callerName) await reloadAs(payload);
      this.open(reply);
      this.#status.replaceChildren(el("p", { class: "pp-success" }, successMessage));
      return true;
    } catch (error) {
      this.#status.replaceChildren(createAlert(describeError(error)));
      // A role select must not go on showing a role that was refused.
      const reply = "role" in payload && (await callServer("people_list_users").catch(() => null));
      if (reply) this.open(reply);
      return false;
    }
  }
}

/** @param {{element: HTMLElement}} component */
export function mount({ element }) {
  mountPage(element, "people_list_users", () => new PeoplePage());
}
