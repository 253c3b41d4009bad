// The image beside the text: the model's overlay, and the aspect's boxes or "not pictured" label.

import { createButton } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { createImageView, getBoxes } from "../shared/overlay.js";
import { buildBoxFields } from "./annotation.js";
import { captureTouch } from "./touch.js";

/** @import { Editor } from "./editor.js" */
/** @import { Entry } from "./types.js" */

const MIN_BOX_SIDE = 0.02;
const KEY_STEP = 0.025;
const DEFAULT_BOX = [0.3, 0.3, 0.7, 0.7];

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const toCoordinate = (value) => Math.round(clamp(value, 0, 1) * 1000) / 1000;
/** @param {number[]} box */
const isValidBox = ([x0, y0, x1, y1]) => x1 - x0 >= MIN_BOX_SIDE && y1 - y0 >= MIN_BOX_SIDE;

/**
 * Move a box, stopping at the image's edges with its size unchanged.
 * @type {(box: number[], deltaX: number, deltaY: number) => number[]}
 */
function translateBox([x0, y0, x1, y1], deltaX, deltaY) {
  const [x, y] = [clamp(deltaX, -x0, 1 - x1), clamp(deltaY, -y0, 1 - y1)];
  return [x0 + x, y0 + y, x1 + x, y1 + y].map(toCoordinate);
}

/**
 * Start to fetch and decode an image, so that it can be displayed without delay.
 * @param {string | null} url
 */
export function preloadImage(url) {
  if (!url) return null;
  const image = Object.assign(new Image(), { src: url });
  image.decode().catch(() => {}); // The pane reports the failure when the post is displayed.
  return image;
}

export class ImagePane {
  /**
   * In a box mode, the arrow keys move a box and a touch draws instead of scrolling. "replace"
   * edits the aspect's last box, and "add" appends one.
   * @type {"replace" | "add" | null}
   */
  boxMode = null;
  isEnlarged = false;
  #editor;
  #view = createImageView();
  #notice = el("p", { class: "al-notice ed-image-notice" });
  #tools = el("div", { class: "ed-image-tools" });
  /** @type {HTMLImageElement | null} */
  #image = null;
  #drag = null;
  element = el("div", { class: "ed-image" }, this.#view.element, this.#notice, this.#tools);

  /** @param {Editor} editor */
  constructor(editor) {
    this.#editor = editor;
    const { frame } = this.#view;
    frame.classList.add("ed-frame");
    frame.addEventListener("pointerdown", (event) => {
      const canDraw = this.#aspect && (this.boxMode || event.pointerType !== "touch");
      if (!canDraw || event.button !== 0) return;
      const isAdding = event.shiftKey || this.boxMode === "add";
      this.#drag = { corner: this.#getPoint(event), isAdding };
      frame.setPointerCapture(event.pointerId);
      captureTouch(event, () => true);
    });
    frame.addEventListener("pointermove", (event) => {
      const fields = this.#getDraggedFields(event);
      if (fields) this.#view.showAspect({ ...this.#aspect, ...fields });
    });
    frame.addEventListener("pointerup", (event) => {
      if (!this.#drag) return;
      const fields = this.#getDraggedFields(event);
      this.#drag = null;
      if (fields) this.boxMode = null;
      this.#updateAspect(fields);
    });
    frame.addEventListener("pointercancel", () => {
      this.#drag = null;
      this.render();
    });
  }

  /** @param {Entry} entry */
  show(entry) {
    const hasFailed = entry.image?.complete && !entry.image.naturalWidth;
    if (hasFailed || !entry.image) entry.image = preloadImage(entry.post.picture);
    this.boxMode = null;
    this.isEnlarged = false;
    this.#drag = null;
    this.#setImage(entry.image, entry.post.picture_notice);
    if (!entry.image) return;
    const { image } = entry;
    image.onerror = () => {
      if (image !== this.#image) return;
      this.#setImage(null, "The picture could not be loaded. You can still label the text.");
      this.render();
    };
  }

  render() {
    const aspect = this.#aspect;
    if (!aspect) this.boxMode = null;
    Object.assign(this.element.dataset, {
      boxMode: Boolean(this.boxMode),
      drawable: Boolean(aspect),
      enlarged: this.isEnlarged,
    });
    this.#view.showAspect(aspect);
    if (!this.#image) return;
    const createTool = (label, key, action, isPressed) =>
      createButton(label, action, { key, disabled: !aspect, "aria-pressed": String(isPressed) });
    const hasBox = Boolean(aspect?.box);
    const tools = [
      createTool("Draw box", "B", () => this.toggleBoxMode("replace"), this.boxMode === "replace"),
      hasBox && createTool("Add box", "A", () => this.toggleBoxMode("add"), this.boxMode === "add"),
      hasBox && createButton("Clear box", () => this.clearBox(), { key: "C" }),
      createTool("Not pictured", "N", () => this.toggleNotPictured(), aspect?.pictured === false),
      createButton(this.isEnlarged ? "Close" : "Enlarge", () => this.toggleEnlarged(), { key: "E" }),
    ];
    this.#tools.replaceChildren(...tools.filter(Boolean));
  }

  /** @param {"replace" | "add"} mode */
  toggleBoxMode(mode) {
    this.boxMode = this.boxMode === mode ? null : mode;
    this.#updateAspect(null);
  }

  toggleEnlarged() {
    if (!this.#image?.naturalWidth) return;
    this.isEnlarged = !this.isEnlarged;
    const aspectRatio = this.#image.naturalWidth / this.#image.naturalHeight;
    this.element.style.setProperty("--image-ratio", String(aspectRatio));
    this.#editor.render();
  }

  toggleNotPictured() {
    this.boxMode = null;
    const pictured = this.#aspect?.pictured === false ? null : false;
    this.#updateAspect({ ...buildBoxFields([]), pictured });
  }

  /** Remove the aspect's last box, or its "not pictured" label. */
  clearBox() {
    if (this.#aspect) this.#updateAspect(buildBoxFields(getBoxes(this.#aspect).slice(0, -1)));
  }

  /**
   * Move the last box by one step, or with `resize` only its right and bottom sides.
   * @type {(directionX: number, directionY: number, resize: boolean) => void}
   */
  stepBox(directionX, directionY, resize) {
    const isAdding = this.boxMode === "add";
    const box = (isAdding ? null : getBoxes(this.#aspect).at(-1)) ?? DEFAULT_BOX;
    const [deltaX, deltaY] = [KEY_STEP * directionX, KEY_STEP * directionY];
    const steppedBox = resize
      ? [box[0], box[1], toCoordinate(box[2] + deltaX), toCoordinate(box[3] + deltaY)]
      : translateBox(box, deltaX, deltaY);
    this.boxMode = "replace";
    this.#updateAspect(this.#buildFields(steppedBox, isAdding));
  }

  get #aspect() {
    return (this.#image && this.#editor.draft?.selectedAspect) ?? null;
  }

  #updateAspect(fields) {
    const aspect = this.#aspect;
    this.#editor.edit((draft) => fields && aspect && draft.update(aspect, fields));
  }

  #setImage(image, notice) {
    this.#image = image;
    this.#view.setImage(image);
    this.#notice.textContent = notice ?? "";
    this.#notice.hidden = !notice;
    this.#tools.hidden = !image;
    this.element.hidden = !image && !notice;
  }

  #getPoint({ clientX, clientY }) {
    const { left, top, width, height } = this.#view.frame.getBoundingClientRect();
    return [toCoordinate((clientX - left) / width), toCoordinate((clientY - top) / height)];
  }

  #buildFields(box, isAdding) {
    const boxes = getBoxes(this.#aspect);
    return isValidBox(box) ? buildBoxFields([...(isAdding ? boxes : boxes.slice(0, -1)), box]) : null;
  }

  #getDraggedFields(event) {
    if (!this.#drag || !this.#aspect) return null;
    const [[x0, y0], [x1, y1]] = [this.#drag.corner, this.#getPoint(event)];
    const box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
    return this.#buildFields(box, this.#drag.isAdding);
  }
}
