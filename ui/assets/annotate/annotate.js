// The Annotate page: a project's queue for members, and the practice editor for visitors.

import { mountPage } from "../shared/mount_page.js";
import { PracticeSession } from "./practice_session.js";
import { ProjectSession } from "./project_session.js";

/** @param {{element: HTMLElement}} component */
export function mount({ element }) {
  const createSession = ({ user, practice_configs }) =>
    user ? new ProjectSession(user) : new PracticeSession(practice_configs);
  addEventListener("aspectlens:correct", mountPage(element, "annotate_get_session", createSession));
}
