import { formatCount } from "../shared/controls.js";
import { el } from "../shared/dom.js";

const TIMING_WINDOW_SIZE = 20;

/** A project's count of labelled posts, and the user's mean time for their latest posts. */
export class ProgressBar {
  #recentSeconds = [];
  #meter = el("progress", { value: 0, max: 1, "aria-label": "Progress" });
  #countText = el("span", { class: "ed-done" });
  #timeText = el("span", { class: "ed-time-per-post" });
  element = el("div", { class: "ed-progress" }, this.#meter, this.#countText, this.#timeText);

  /** @param {{done: number, total: number}} progress */
  setProgress({ done, total }) {
    Object.assign(this.#meter, { max: total || 1, value: done });
    this.#countText.textContent = `${done.toLocaleString("en")} of ${formatCount(total, "post")} labelled`;
  }

  /** @param {number} seconds */
  recordSeconds(seconds) {
    this.#recentSeconds = [...this.#recentSeconds.slice(1 - TIMING_WINDOW_SIZE), seconds];
    const totalSeconds = this.#recentSeconds.reduce((sum, value) => sum + value);
    this.#timeText.textContent = `${(totalSeconds / this.#recentSeconds.length).toFixed(1)} s a post`;
  }
}
