// The project that every page shows. Each browser tab has its own, and a new tab starts with the
// one that was chosen last.

const STORAGE_KEY = "aspectlens.project";

/** @returns {string | null} */
export const getCurrentProject = () =>
  sessionStorage.getItem(STORAGE_KEY) ?? localStorage.getItem(STORAGE_KEY);

/** @param {string | null} name Ignored when empty. */
export function setCurrentProject(name) {
  if (!name) return;
  try {
    sessionStorage.setItem(STORAGE_KEY, name);
    localStorage.setItem(STORAGE_KEY, name);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error; // Full storage must not block the page.
  }
}
