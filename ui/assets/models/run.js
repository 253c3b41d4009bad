// A run: its progress while it is running, and then its report.

import { createAlert, createButton } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { createLineChart } from "./chart.js";
import { createComparisonView } from "./comparison.js";

const VERDICT_POLARITIES = { better: "positive", worse: "negative" };

/** @param {number} seconds */
function formatRemainingTime(seconds) {
  if (seconds < 60) return "under a minute left";
  if (seconds < 5400) return `about ${Math.round(seconds / 60)} min left`;
  return `about ${(seconds / 3600).toFixed(1)} hours left`;
}

function createTrainingCharts(progress) {
  const axis = { xLabel: "Step", xMax: progress?.steps };
  const losses = (progress?.losses ?? []).map(([x, y]) => ({ x, y }));
  const devScores = (progress?.dev_scores ?? []).map(([x, y]) => ({ x, y, label: y.toFixed(1) }));
  return el(
    "div",
    { class: "md-grid md-wide" },
    losses.length > 0 && createLineChart({ title: "Training loss", points: losses, fromZero: true, ...axis }),
    devScores.length > 0 && createLineChart({ title: "Score on the dev posts", points: devScores, ...axis }),
  );
}

/** The part that is rendered on each poll. It has no button, whose click a render could drop. */
export function createProgressView({ progress }) {
  const { stage = "Starting", step, steps, seconds_left: seconds = null } = progress ?? {};
  const isTraining = seconds !== null;
  return [
    el("p", { role: "status" }, isTraining ? `${stage}, ${formatRemainingTime(seconds)}` : `${stage}…`),
    el("progress", { "aria-label": "Progress", max: steps, value: isTraining && step }),
    createTrainingCharts(progress),
  ];
}

export function createReport({ result, trains, progress }) {
  const polarity = VERDICT_POLARITIES[result.verdict] ?? "none";
  return [
    el("p", { class: "md-verdict", "data-polarity": polarity, role: "status" }, result.summary),
    ...createComparisonView(result),
    trains && el("details", {}, el("summary", {}, "How training went"), createTrainingCharts(progress)),
  ];
}

export function createRunCard(run, { progressElement, sendAction, createPromoteButton }) {
  const createCard = (title, button = null, ...children) =>
    el(
      "section",
      { class: "al-card md-run", "data-status": run.status },
      el("header", {}, el("h3", {}, title), button),
      ...children,
    );
  if (run.status === "running") {
    progressElement.replaceChildren(...createProgressView(run));
    const title = run.trains
      ? `Training ${run.model} from ${run.parent}`
      : `Comparing ${run.model} with ${run.parent}`;
    return createCard(
      title,
      createButton("Cancel", () => sendAction("cancel_run")),
      progressElement,
    );
  }
  if (run.status === "cancelled") return createCard("The last run was cancelled, and changed nothing");
  if (run.status === "failed") {
    const resumeButton = run.can_resume && createButton("Resume", () => sendAction("resume_run"));
    const alert = createAlert(`${run.error} The project's model is unchanged.`);
    return createCard("The last run failed", resumeButton, alert);
  }
  const promoteButton = createPromoteButton(run.model, run.result.verdict === "better");
  return createCard(`${run.model} against ${run.parent}`, promoteButton, ...createReport(run));
}
