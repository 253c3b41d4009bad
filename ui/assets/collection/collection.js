// A collection's job and its results. The open analysis is stored, so a reload finds it again.

import { el, watchValue } from "../shared/dom.js";
import { ApiError, callServer, describeError } from "../shared/rpc.js";
import { renderActions, renderSavedAnalyses } from "./actions.js";
import { renderCategoryEditor } from "./category_editor.js";
import {
  createAction,
  createChoice,
  createDisclosure,
  createNotice,
  formatNumber,
  toOptions,
} from "./fields.js";
import { renderFilters } from "./filters.js";
import { loadPlotly, PlotGroup } from "./plots.js";
import { showPosts } from "./posts_dialog.js";
import { createCard, renderQuotes, renderSection, renderStatements, renderTotals } from "./sections.js";
import { bindCategoryDraft, loadOpenAnalysis, saveOpenAnalysis } from "./storage.js";

const POLL_INTERVAL_MS = 1000;
const MESSAGE_TIMEOUT_MS = 8000;
const PERIODS = ["day", "week", "month", "quarter", "year"].map((name) => [
  name,
  name[0].toUpperCase() + name.slice(1),
]);
const GONE_CODES = ["expired", "not_owner", "malformed_request"];

class CollectionView {
  /** @type {{token: string, query: any} | null} */
  #analysis = null;
  #status;
  /** @type {PlotGroup | null} */
  #plots = null;
  #requestCount = 0;
  #messageTimer = 0;
  #openKeys = new Set();
  #drafts = new Map();
  #trigger;
  #body = el("div", { class: "co-body" });
  #message = el("div", { class: "co-message", role: "status" });
  element = el("div", { class: "co" }, this.#body, this.#message);

  constructor(trigger) {
    this.#trigger = trigger;
  }

  /** @param {{token: string, query: any} | null} analysis A null query means the saved one. */
  open(analysis) {
    this.#analysis = analysis;
    saveOpenAnalysis(analysis);
    this.#openKeys.clear();
    this.#drafts.clear();
    this.element.toggleAttribute("data-open", Boolean(analysis));
    this.#showMessage();
    this.#render();
    if (analysis) this.#poll(analysis);
    else this.#listSaved();
  }

  finishTask({ error, url, saved_token, lines }) {
    this.#showMessage(error ?? lines.join(" "), { isLasting: Boolean(error) });
    if (url) el("a", { href: url, download: true }).click();
    if (saved_token && this.#analysis) {
      this.#analysis = { ...this.#analysis, token: saved_token };
      saveOpenAnalysis(this.#analysis);
      this.#poll(this.#analysis);
    }
  }

  #render(...parts) {
    const focusedLabel =
      this.#body.contains(document.activeElement) && document.activeElement.getAttribute("aria-label");
    this.#body.replaceChildren(...parts.flat().filter(Boolean));
    if (!focusedLabel) return;
    /** @type {HTMLElement | null} */
    const control = this.#body.querySelector(`[aria-label="${CSS.escape(focusedLabel)}"]`);
    control?.focus({ preventScroll: true });
  }

  #showMessage(text = "", { isLasting = false } = {}) {
    clearTimeout(this.#messageTimer);
    const dismiss = createAction("✕", () => this.#showMessage(), {
      class: "co-link",
      "aria-label": "Dismiss",
    });
    this.#message.replaceChildren(...(text ? [el("p", {}, text), dismiss] : []));
    if (text && !isLasting) this.#messageTimer = setTimeout(() => this.#showMessage(), MESSAGE_TIMEOUT_MS);
  }

  /** Show `error`, and close the analysis if it is gone. */
  #handleError(error) {
    if (error instanceof ApiError && GONE_CODES.includes(error.code)) this.open(null);
    this.#showMessage(describeError(error), { isLasting: true });
  }

  async #listSaved() {
    const deleteSaved = (token) =>
      callServer("collection_delete_saved", { token }).then(
        () => this.#listSaved(),
        (error) => this.#handleError(error),
      );
    const { analyses } = await callServer("collection_list_saved").catch(() => ({ analyses: [] }));
    if (!this.#analysis)
      this.#render(renderSavedAnalyses(analyses, (token) => this.open({ token, query: null }), deleteSaved));
  }

  async #poll(analysis, hasFailed = false) {
    if (analysis !== this.#analysis) return;
    loadPlotly().catch(() => {}); // It loads while the job runs; #refresh reports a failure.
    let status;
    try {
      status = await callServer("collection_get_status", { token: analysis.token });
    } catch (error) {
      if (analysis === this.#analysis) this.#handleError(error);
      setTimeout(() => this.#poll(analysis, true), 3 * POLL_INTERVAL_MS);
      return;
    }
    if (analysis !== this.#analysis) return;
    if (hasFailed) this.#showMessage();
    this.#status = status;
    analysis.query ??= status.query ?? {};
    if (["waiting", "running"].includes(status.state)) {
      this.#renderProgress();
      setTimeout(() => this.#poll(analysis), POLL_INTERVAL_MS);
      return;
    }
    if (!this.#body.querySelector(".co-tiles")) this.#render(this.#createHeader());
    if (status.done_count) await this.#refresh();
  }

  #renderProgress() {
    const { name, state, done_count, total_count, time_left } = this.#status;
    if (!this.#body.querySelector("progress")) {
      const cancel = () =>
        callServer("collection_cancel_job", { token: this.#analysis.token }).catch((error) =>
          this.#handleError(error),
        );
      const help = el("p", { class: "al-muted" }, "The job goes on if you reload or close this page.");
      const parts = [
        el("progress", { value: 0 }),
        el("p", { class: "co-progress" }),
        help,
        el("p", {}, createAction("Cancel", cancel)),
      ];
      this.#render(createCard("progress", `Analysing ${name}`, parts));
    }
    let text =
      state === "waiting" ? "Waiting for another job to end…" : "Reading the file and loading the model…";
    if (done_count) {
      Object.assign(this.#body.querySelector("progress"), { max: total_count, value: done_count });
      text = `${formatNumber(done_count)} of ${formatNumber(total_count)} posts`;
      if (done_count === total_count) text = "Grouping the findings…";
      else if (time_left) text += `, ${time_left} left`;
    }
    this.#body.querySelector(".co-progress").textContent = text;
  }

  /** Apply `changes` to the query and render its summary. A failure keeps the query on screen. */
  async #refresh(changes = {}) {
    const analysis = this.#analysis;
    const previousQuery = analysis.query;
    analysis.query = { ...previousQuery, ...changes };
    const requestNumber = ++this.#requestCount;
    const isCurrent = () => requestNumber === this.#requestCount && analysis === this.#analysis;
    this.#body.setAttribute("aria-busy", "true");
    try {
      const [summary, plotly] = await Promise.all([
        callServer("collection_get_summary", analysis),
        loadPlotly(),
      ]);
      if (!isCurrent()) return;
      saveOpenAnalysis(analysis);
      this.#renderSummary(summary, plotly);
    } catch (error) {
      if (!isCurrent()) return;
      analysis.query = previousQuery;
      this.#handleError(error);
    } finally {
      if (requestNumber === this.#requestCount) this.#body.removeAttribute("aria-busy");
    }
  }

  async #updateCategories(endpoint, payload) {
    try {
      await callServer(endpoint, { token: this.#analysis.token, ...payload });
    } catch (error) {
      return this.#handleError(error);
    }
    if (!payload.edit) this.#drafts.delete("list");
    if (payload.edit?.action === "add") this.#drafts.delete("new");
    this.#showMessage();
    await this.#refresh();
  }

  #runTask(task) {
    this.#showMessage("Working…", { isLasting: true });
    this.#trigger("submit", { task: { ...this.#analysis, ...task } });
  }

  #createHeader(summary) {
    const { name, model, state, done_count, total_count, notes, error } = this.#status;
    const facts =
      summary && el("p", { class: "al-muted co-facts" }, `${summary.scope_notes.join(" ")} Model: ${model}.`);
    const errors = summary?.errors ?? [];
    return el(
      "header",
      { class: "al-card co-card" },
      el(
        "div",
        { class: "co-row co-title" },
        el("div", {}, el("h2", {}, name), facts),
        createAction("Analyse another file", () => this.open(null)),
        summary &&
          createAction("Download report", () => this.#runTask({ action: "html" }), {
            class: "al-button al-primary",
          }),
      ),
      state === "cancelled" &&
        createNotice(`Cancelled after ${formatNumber(done_count)} of ${formatNumber(total_count)} posts.`),
      [error, ...notes].filter(Boolean).map(createNotice),
      errors.length > 0 &&
        createDisclosure(
          this.#openKeys,
          "errors",
          "Rows that could not be analysed",
          el(
            "ul",
            {},
            errors.map((text) => el("li", {}, text)),
          ),
        ),
      summary && renderFilters(this.#analysis, this.#status, summary, (changes) => this.#refresh(changes)),
    );
  }

  #renderSummary(summary, plotly) {
    const analysis = this.#analysis;
    const openPosts = (selection) => showPosts(this.element, { ...analysis, selection });
    const previousPlots = this.#plots;
    this.#plots = new PlotGroup(plotly, openPosts);
    const context = { showPosts: openPosts, plots: this.#plots, openKeys: this.#openKeys };
    const createSection = (key, ...controls) =>
      renderSection(context, key, summary.sections[key], ...controls);
    const createQueryChoice = (label, key, options, value) =>
      createChoice(label, options, value, (chosen) => this.#refresh({ [key]: chosen || null }));
    const createPair = (...cards) => cards.some(Boolean) && el("div", { class: "co-pair" }, cards);
    const { taxonomy, key_findings, rating_columns, rating_column, period } = summary;
    const categories = toOptions(taxonomy.categories.filter(({ hidden }) => !hidden).map(({ name }) => name));
    const editor = renderCategoryEditor(taxonomy, this.#openKeys, this.#drafts, (endpoint, payload) =>
      this.#updateCategories(endpoint, payload),
    );
    this.#render(
      this.#createHeader(summary),
      renderTotals(context, summary.totals),
      createPair(
        key_findings.length > 0 &&
          createCard("findings", "Key findings", renderStatements(context, key_findings)),
        createSection("category"),
      ),
      el("section", { class: "al-card co-card co-editor" }, editor),
      createSection("comparison"),
      createPair(
        createSection(
          "trend",
          period &&
            createQueryChoice(
              "Of",
              "trend_category",
              [["", "All posts"], ...categories],
              analysis.query.trend_category ?? "",
            ),
          period && createQueryChoice("Period", "period", PERIODS, period),
        ),
        createSection(
          "agreement",
          rating_columns.length > 1 &&
            createQueryChoice("Rating column", "rating_column", toOptions(rating_columns), rating_column),
        ),
      ),
      renderQuotes(context, summary.quote_groups),
      createPair(createSection("term"), createSection("entity")),
      renderActions(this.#status, summary, (task) => this.#runTask(task)),
    );
    previousPlots?.release();
  }
}

export function mount(component) {
  bindCategoryDraft();
  const view = new CollectionView(component.trigger);
  component.element.replaceChildren(view.element);
  view.open(loadOpenAnalysis());
  watchValue(component, (value) => {
    if (value?.token) view.open({ token: value.token, query: {} });
    if (value?.outcome) view.finishTask(value.outcome);
  });
}
