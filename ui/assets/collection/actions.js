// Downloads, saving, sending for labelling, and the list of saved analyses.

import { createForm, formatCount } from "../shared/controls.js";
import { getCurrentProject, setCurrentProject } from "../shared/current_project.js";
import { el } from "../shared/dom.js";
import { createAction, createChoice, createField } from "./fields.js";
import { createCard } from "./sections.js";

const DOWNLOADS = [
  ["xlsx", "The report, as an Excel workbook"],
  ["xlsx-aspects", "Predictions: Excel, a row for each aspect"],
  ["csv-aspects", "Predictions: CSV, a row for each aspect"],
  ["jsonl", "Predictions: JSON Lines"],
  ["counts", "Counts: CSV"],
];

const createSubmit = (label) => el("button", { class: "al-button" }, label);

/** @param {(task: object) => void} runTask */
export function renderActions(status, { can_save, projects }, runTask) {
  let action = DOWNLOADS[0][0];
  const download = el(
    "div",
    { class: "co-row" },
    createChoice("Other downloads", DOWNLOADS, action, (value) => {
      action = value;
    }),
    createAction("Download", () => runTask({ action })),
  );
  const name = el("input", { value: status.name, required: true, maxlength: 200 });
  const save = createForm(
    { class: "co-row" },
    () => runTask({ action: "save", name: name.value }),
    createField("Name", name),
    createSubmit("Save analysis"),
  );
  return el(
    "footer",
    { class: "al-card co-actions" },
    download,
    can_save && save,
    projects && renderSendForm(projects, runTask),
  );
}

function renderSendForm(projects, runTask) {
  const count = el("input", { type: "number", min: 1, max: 100000, value: 100, required: true });
  const initial = projects.includes(getCurrentProject()) ? getCurrentProject() : (projects[0] ?? "my-posts");
  const project = el("input", { list: "co-projects", value: initial, required: true });
  const send = () => {
    setCurrentProject(project.value);
    runTask({ action: "send", name: project.value, count: Number(count.value) });
  };
  return createForm(
    { class: "co-row" },
    send,
    createField("Least confident posts", count),
    createField("To the project", project),
    el(
      "datalist",
      { id: "co-projects" },
      projects.map((name) => el("option", { value: name })),
    ),
    createSubmit("Send for labelling"),
  );
}

/**
 * @param {(token: string) => void} onOpen
 * @param {(token: string) => Promise<void>} onDelete
 */
export function renderSavedAnalyses(analyses, onOpen, onDelete) {
  const renderItem = ({ token, name, saved_at, done_count }) => {
    const date = new Date(saved_at * 1000).toLocaleDateString("en-GB", { dateStyle: "medium" });
    const confirmDelete = () => confirm(`Delete “${name}” and its predictions?`) && onDelete(token);
    return el(
      "li",
      {},
      el(
        "div",
        {},
        el("bdi", {}, name),
        el("small", { class: "al-muted" }, `${formatCount(done_count, "post")} · saved ${date}`),
      ),
      createAction("Open", () => onOpen(token), { "aria-label": `Open ${name}` }),
      createAction("Delete", confirmDelete, { "aria-label": `Delete ${name}` }),
    );
  };
  return (
    analyses.length > 0 &&
    createCard("saved", "Saved analyses", el("ul", { class: "co-saved" }, analyses.map(renderItem)))
  );
}
