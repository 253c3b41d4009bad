// Unsaved edits of any editor or form. A draft stays in the browser's storage until it is saved or
// discarded, or has not changed for `MAX_AGE_MS`.

const PREFIX = "aspectlens.draft.";
const MAX_AGE_MS = 30 * 24 * 3600 * 1000;

/** Dispatches "change" when a draft of its scope is saved or discarded, in any tab. */
export class DraftStore extends EventTarget {
  #prefix;
  #storage;

  /**
   * @param {string} scope Names the form and, where there is one, the user.
   * @param {Storage} [storage] Pass sessionStorage for drafts that end with the tab.
   */
  constructor(scope, storage = localStorage) {
    super();
    this.#prefix = `${PREFIX}${encodeURIComponent(scope)}/`;
    this.#storage = storage;
    for (const id of this.#listIds()) {
      if (Date.now() - this.#read(id)?.savedAt > MAX_AGE_MS) this.discard(id);
    }
    addEventListener("storage", ({ key }) => key?.startsWith(this.#prefix) && this.#notify());
  }

  /** @param {string} id */
  load(id) {
    return this.#read(id)?.value ?? null;
  }

  /** @returns {[string, any][]} Pairs of id and value. */
  list() {
    return this.#listIds().map((id) => [id, this.load(id)]);
  }

  /**
   * @param {string} id
   * @param {any} value
   * @returns {boolean} False if the storage is full, in which case the id has no draft.
   */
  save(id, value) {
    try {
      this.#storage.setItem(this.#prefix + id, JSON.stringify({ savedAt: Date.now(), value }));
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
      this.discard(id);
      return false;
    }
    this.#notify();
    return true;
  }

  /** @param {string} id */
  discard(id) {
    if (this.#storage.getItem(this.#prefix + id) === null) return;
    this.#storage.removeItem(this.#prefix + id);
    this.#notify();
  }

  /** @param {string} id */
  #read(id) {
    return JSON.parse(this.#storage.getItem(this.#prefix + id));
  }

  #listIds() {
    return Object.keys(this.#storage)
      .filter((key) => key.startsWith(this.#prefix))
      .map((key) => key.slice(this.#prefix.length));
  }

  #notify() {
    this.dispatchEvent(new Event("change"));
  }
}
