// Plotly figures. The server builds them, and serves the library from its Python package.

import { el } from "../shared/dom.js";

/** @type {Promise<any> | null} */
let plotlyPromise = null;

export function loadPlotly() {
  plotlyPromise ??= new Promise((resolve, reject) => {
    const onerror = () => {
      plotlyPromise = null;
      reject(new Error("The chart library did not load."));
    };
    const onload = () => resolve(Reflect.get(window, "Plotly"));
    const src = new URL("ui/vendor/plotly.min.js", document.baseURI);
    document.head.append(el("script", { src, onload, onerror }));
  });
  return plotlyPromise;
}

/** Creates plots that follow the width of their elements, and releases them together. */
export class PlotGroup {
  #plotly;
  #onSelect;
  /** @type {Map<any, any>} Each plot element's figure. */
  #figures = new Map();
  #observer = new ResizeObserver((entries) => {
    for (const { target, contentRect } of entries) this.#draw(target, Math.floor(contentRect.width));
  });

  /**
   * @param {any} plotly
   * @param {(selection: object) => void} onSelect Receives the clicked point's selection.
   */
  constructor(plotly, onSelect) {
    this.#plotly = plotly;
    this.#onSelect = onSelect;
  }

  createFigure(figure, fallbackTitle) {
    const plot = el("div", {
      class: "co-plot",
      role: "img",
      "aria-label": `${figure.title || fallbackTitle}: the numbers are in the table below`,
      style: `height: ${figure.layout.height}px; min-width: ${figure.min_width}px`,
    });
    this.#figures.set(plot, figure);
    this.#observer.observe(plot);
    const caption = figure.title && el("figcaption", {}, figure.title);
    return el("figure", { class: "co-figure" }, caption, el("div", { class: "co-scroll" }, plot));
  }

  release() {
    this.#observer.disconnect();
    for (const plot of this.#figures.keys()) this.#plotly.purge(plot);
  }

  #draw(plot, width) {
    if (!width) return; // The page's tab is hidden.
    if (plot.layout) {
      this.#plotly.relayout(plot, { width });
      return;
    }
    const { data, layout } = this.#figures.get(plot);
    this.#plotly.newPlot(plot, data, { ...layout, width }, { displayModeBar: false });
    plot.on("plotly_click", ({ points }) => points[0].customdata && this.#onSelect(points[0].customdata));
  }
}
