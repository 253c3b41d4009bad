// The Models page.

import {
  createAlert,
  createButton,
  createParagraph,
  createPlaceholder,
  createSelect,
  createTag,
  formatCount,
  isVisible,
  setOptions,
} from "../shared/controls.js";
import { getCurrentProject, setCurrentProject } from "../shared/current_project.js";
import { el } from "../shared/dom.js";
import { mountPage } from "../shared/mount_page.js";
import { callServer, describeError } from "../shared/rpc.js";
import { createLineChart } from "./chart.js";
import { createProgressView, createReport, createRunCard } from "./run.js";

const POLL_INTERVAL_MS = 1000;
const PRIMARY_BUTTON = { class: "ed-button ed-primary" };

function describeOrigin({ record, shipped, summary }) {
  if (!record) return shipped ? summary : "Not trained in this project";
  const { parent, seed, settings, snapshot } = record;
  const date = new Date(1000 * record.created_at).toLocaleDateString("en-GB", { dateStyle: "medium" });
  return [
    `From ${parent} on ${formatCount(record.label_count, "label")}, ${date}`,
    `${formatCount(settings.epochs, "epoch")} of batch ${settings.batch_size} at rate ${settings.encoder_rate}`,
    `seed ${seed}`,
    `snapshot ${snapshot.slice(0, 8)}`,
  ].join(" · ");
}

/** The scores of the project's own models and of their parents, by label count. */
function createLearningCurve({ models, test_set: testSet, current }) {
  const parents = new Set(models.map(({ record }) => record?.parent));
  const points = models
    .filter(({ name, score, record }) => score !== null && (record || parents.has(name)))
    .map(({ name, score, record }) => ({
      name,
      x: record?.label_count ?? 0,
      y: score,
      label: score.toFixed(1),
      isMarked: name === current,
    }))
    .sort((left, right) => left.x - right.x);
  if (points.length < 2) return null;
  const title = `${testSet.metric} on the same ${formatCount(testSet.post_count, "test post")}`;
  const chart = createLineChart({ title, points, xLabel: "Labelled posts trained on" });
  return el("section", { class: "al-card md-curve" }, chart);
}

class ModelsView {
  #overview;
  #pollTimer;
  #latestRequestId = 0;
  /** @type {HTMLElement | null} The report that is open under a model's row. */
  #report = null;
  #projectSelect = createSelect("Project", (name) => {
    setCurrentProject(name);
    this.#runWithAlert(() => this.#loadOverview(name));
  });
  #alert = el("div", { role: "alert" });
  #progressElement = el("div", { class: "md-live" });
  #body = el("div", { class: "md-body" });
  element = el("div", { class: "md-page" }, this.#alert, this.#body);

  async open(overview) {
    const project = getCurrentProject();
    if (project !== overview.project && overview.projects.includes(project)) {
      await this.#loadOverview(project);
    } else {
      this.#render(overview);
    }
  }

  /** Only the reply to the latest request is rendered. */
  async #loadOverview(project = this.#projectSelect.value) {
    const requestId = ++this.#latestRequestId;
    const overview = await callServer("models_get_overview", { project });
    if (requestId === this.#latestRequestId) this.#render(overview);
  }

  #render(overview) {
    if (overview.project !== this.#overview?.project) this.#report = null;
    this.#overview = overview;
    const options = overview.projects.map((name) => [name, name]);
    setOptions(this.#projectSelect, options, overview.project);
    const callbacks = {
      progressElement: this.#progressElement,
      sendAction: (action) => this.#sendProjectAction(action),
      createPromoteButton: (name, isRecommended) => this.#createPromoteButton(name, isRecommended),
    };
    const hint = "Import posts on the Data page and label some. Then retrain here.";
    const sections = overview.project
      ? [
          this.#createSummary(),
          overview.run && createRunCard(overview.run, callbacks),
          overview.test_set && createLearningCurve(overview),
        ]
      : [createPlaceholder("No project yet", createParagraph(hint))];
    this.#body.replaceChildren(...sections.filter(Boolean), this.#createModelList());
    this.#schedulePoll();
  }

  #createSummary() {
    const { current, previous, project } = this.#overview;
    const {
      effective_model: effectiveModel,
      missing_labels: missingLabels,
      running_project: runningProject,
    } = this.#overview;
    const counts = Object.entries(this.#overview.label_counts).map(
      ([split, count]) => `${count.toLocaleString("en")} ${split}`,
    );
    const notes = [
      `Labelled posts: ${counts.join(", ")}.`,
      missingLabels,
      runningProject &&
        runningProject !== project &&
        `A run is under way for ${runningProject}, and only one runs at a time.`,
    ];
    return el(
      "section",
      { class: "al-card md-top" },
      this.#projectSelect,
      el(
        "div",
        {},
        el(
          "p",
          {},
          "Suggestions come from ",
          el("strong", { class: "md-current" }, current),
          effectiveModel !== current && `, which is ${effectiveModel} in this project's scheme`,
        ),
        el("p", { class: "al-muted" }, notes.filter(Boolean).join(" ")),
      ),
      previous && createButton(`Roll back to ${previous}`, () => this.#sendProjectAction("roll_back_model")),
      createButton("Retrain", () => this.#sendProjectAction("start_retraining"), {
        ...PRIMARY_BUTTON,
        disabled: Boolean(missingLabels || runningProject),
      }),
    );
  }

  #createModelList() {
    const { models, test_set: testSet } = this.#overview;
    const getCreationTime = (model) => model.record?.created_at ?? 0;
    const sorted = models.toSorted(
      (left, right) => left.shipped - right.shipped || getCreationTime(right) - getCreationTime(left),
    );
    const caption = testSet && `${testSet.metric} on ${formatCount(testSet.post_count, "test post")}`;
    return el(
      "section",
      { class: "al-card md-list" },
      el("header", {}, el("h3", {}, "All models"), caption && el("span", { class: "al-muted" }, caption)),
      sorted.map((model) => this.#createModelRow(model)),
    );
  }

  #createModelRow(model) {
    const { project, current, label_counts: labelCounts, running_project: runningProject } = this.#overview;
    const { name, score, shipped } = model;
    const isCurrent = name === current;
    const isReportOpen = model.has_report && this.#report?.dataset.model === name;
    const startComparison = () => this.#sendProjectAction("start_comparison", { model: name });
    return el(
      "div",
      { class: "md-row", "data-name": name },
      el(
        "div",
        {},
        el(
          "p",
          {},
          el("strong", {}, name),
          isCurrent && createTag("in use", "current"),
          shipped && createTag("shipped"),
        ),
        el("p", { class: "al-muted" }, describeOrigin(model)),
      ),
      el("b", { class: "md-score" }, score?.toFixed(1)),
      el(
        "div",
        { class: "al-actions" },
        model.has_report &&
          createButton("Report", () => this.#toggleReport(name), { "aria-expanded": String(isReportOpen) }),
        project &&
          !isCurrent &&
          labelCounts.test > 0 &&
          createButton("Compare", startComparison, { disabled: Boolean(runningProject) }),
        project && this.#createPromoteButton(name, false),
        createButton("Download", () => this.#downloadModel(name)),
        !shipped && !isCurrent && createButton("Delete…", () => this.#deleteModel(name)),
      ),
      isReportOpen && this.#report,
    );
  }

  #createPromoteButton(name, isRecommended) {
    const model = this.#overview.models.find((candidate) => candidate.name === name);
    if (!model || name === this.#overview.current) return null;
    const force = Boolean(model.promotion_warning);
    const promoteModel = () =>
      (!force || confirm(`${model.promotion_warning} Promote it anyway?`)) &&
      this.#sendProjectAction("promote_model", { model: name, force });
    const attributes = isRecommended && !force ? PRIMARY_BUTTON : {};
    return createButton(force ? "Promote…" : "Promote", promoteModel, attributes);
  }

  #toggleReport(model) {
    return this.#runWithAlert(async () => {
      if (this.#report?.dataset.model === model) {
        this.#report = null;
      } else {
        const { project } = this.#overview;
        const { run } = await callServer("models_get_report", { project, model });
        if (project !== this.#overview.project) return;
        const heading = el("h4", {}, `${run.model} against ${run.parent}`);
        this.#report = el("div", { class: "md-report", "data-model": model }, heading, ...createReport(run));
      }
      this.#render(this.#overview);
    });
  }

  #deleteModel(model) {
    const question = `Delete ${model} and its reports, in every project? This cannot be undone.`;
    return confirm(question) && this.#sendAction("delete_model", { model });
  }

  #downloadModel(model) {
    return this.#runWithAlert(async () => {
      const { url } = await callServer("models_download_model", { model });
      el("a", { href: url, download: true }).click();
    });
  }

  #sendProjectAction(action, payload = {}) {
    return this.#sendAction(action, { project: this.#overview.project, ...payload });
  }

  async #sendAction(action, payload) {
    if (this.element.inert) return;
    this.element.inert = true; // No second action may start before the page shows the first.
    if (action === "start_comparison") this.#report = null; // The run replaces that model's report.
    await this.#runWithAlert(() =>
      callServer(`models_${action}`, payload).finally(() => this.#loadOverview()),
    );
    this.element.inert = false;
    this.element.scrollIntoView({ block: "nearest" });
  }

  #schedulePoll() {
    clearTimeout(this.#pollTimer);
    if (this.#overview.running_project || this.#overview.run?.status === "running") {
      this.#pollTimer = setTimeout(() => isVisible(this.element) && this.#pollProgress(), POLL_INTERVAL_MS);
    }
  }

  async #pollProgress() {
    const overview = this.#overview;
    await this.#runWithAlert(async () => {
      const project = overview.running_project ?? overview.project;
      const { run } = await callServer("models_get_progress", { project });
      if (overview !== this.#overview) return;
      if (run?.status !== "running") await this.#loadOverview();
      else if (run.id === overview.run?.id) this.#progressElement.replaceChildren(...createProgressView(run));
    }, false);
    this.#schedulePoll();
  }

  /**
   * Run `task`, and show its error. A poll clears only the errors of earlier polls.
   * @param {() => Promise<unknown>} task
   */
  async #runWithAlert(task, isUserAction = true) {
    try {
      await task();
      if (isUserAction || this.#alert.dataset.source === "poll") this.#alert.replaceChildren();
    } catch (error) {
      this.#alert.dataset.source = isUserAction ? "action" : "poll";
      this.#alert.replaceChildren(createAlert(describeError(error)));
      if (isUserAction) this.#alert.scrollIntoView({ block: "nearest" });
    }
  }
}

export function mount({ element, watch }) {
  watch(
    "value",
    mountPage(element, "models_get_overview", () => new ModelsView()),
  );
}
