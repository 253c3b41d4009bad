// Bar charts of a project's progress. Every bar has its label and its value as text.

import { el, watchValue } from "../shared/dom.js";

/** @typedef {{label: string, value: number | null, text: string, polarity: string | null}} Bar */
/** @typedef {{title: string, note: string, bars: Bar[], max_value: number | null}} Chart */

/** @type {(bar: Bar, maxValue: number) => HTMLElement[]} */
function createBar({ label, value, text, polarity }, maxValue) {
  const width = maxValue ? (100 * Math.max(value ?? 0, 0)) / maxValue : 0;
  const fill = el("span", { "data-polarity": polarity, style: `width: ${width}%` });
  return [
    el("dt", {}, el("bdi", {}, label)),
    el("dd", {}, el("span", { class: "pl-track" }, fill)),
    el("dd", { class: "pl-figure" }, text),
  ];
}

/** @param {Chart} chart */
function createChart({ title, note, bars, max_value }) {
  const maxValue = max_value ?? Math.max(...bars.map(({ value }) => value ?? 0));
  const rows = bars.flatMap((bar) => createBar(bar, maxValue));
  return el(
    "figure",
    { class: "al-card pl-chart" },
    el("figcaption", {}, title),
    bars.length > 0 && el("dl", {}, rows),
    note && el("p", { class: "al-muted" }, note),
  );
}

export function mount(component) {
  watchValue(component, (charts) =>
    component.element.replaceChildren(el("div", { class: "pl-charts" }, (charts ?? []).map(createChart))),
  );
}
