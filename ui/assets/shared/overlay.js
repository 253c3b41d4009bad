// An image with an aspect's attention or boxes drawn over it.

import { el, formatPercent } from "./dom.js";

export const IN_PICTURE_THRESHOLD = 0.5;

const CANVAS_SIZE = 128; // CSS stretches the canvas over the image, which smooths it further.
const BLUR_SIGMA = 0.6; // In grid cells.
// RGBA, from the lowest attention (dimmed) to the highest.
const COLOR_RAMP = [
  [12, 14, 40, 150],
  [76, 29, 149, 105],
  [225, 50, 110, 100],
  [251, 146, 30, 92],
  [255, 226, 80, 88],
];

/**
 * For each pixel along one axis, the Gaussian weight of each grid cell.
 * @param {number} cellCount
 */
function computeBlurWeights(cellCount) {
  return Array.from({ length: CANVAS_SIZE }, (_, pixel) => {
    const center = ((pixel + 0.5) / CANVAS_SIZE) * cellCount - 0.5;
    const weights = Array.from({ length: cellCount }, (_, cell) =>
      Math.exp(-0.5 * ((cell - center) / BLUR_SIGMA) ** 2),
    );
    const total = weights.reduce((sum, weight) => sum + weight);
    return weights.map((weight) => weight / total);
  });
}

/**
 * @param {number[]} left
 * @param {number[]} right
 */
function computeDotProduct(left, right) {
  let sum = 0;
  for (let index = 0; index < left.length; index++) sum += left[index] * right[index];
  return sum;
}

/**
 * Paint `grid` over the whole of `canvas`, or clear the canvas if `grid` is null.
 * @param {HTMLCanvasElement} canvas
 * @param {number[][] | null} grid Rows run from top to bottom.
 */
export function drawOverlay(canvas, grid) {
  canvas.width = canvas.height = CANVAS_SIZE;
  canvas.toggleAttribute("data-painted", Boolean(grid));
  if (!grid) return;
  const columns = computeBlurWeights(grid[0].length).map((weights) =>
    grid.map((row) => computeDotProduct(row, weights)),
  );
  const values = computeBlurWeights(grid.length).flatMap((weights) =>
    columns.map((column) => computeDotProduct(column, weights)),
  );
  const peak = values.reduce((maximum, value) => Math.max(maximum, value)) || 1;
  const pixels = new ImageData(CANVAS_SIZE, CANVAS_SIZE);
  values.forEach((value, pixel) => {
    // Attention is peaked; the exponent keeps the rest of the object visible.
    const position = Math.max(0, value / peak) ** 0.7 * (COLOR_RAMP.length - 1);
    const step = Math.min(Math.floor(position), COLOR_RAMP.length - 2);
    for (let channel = 0; channel < 4; channel++) {
      const [from, to] = [COLOR_RAMP[step][channel], COLOR_RAMP[step + 1][channel]];
      pixels.data[pixel * 4 + channel] = from + (to - from) * (position - step);
    }
  });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
}

/**
 * @param {any} aspect
 * @returns {number[][]}
 */
export const getBoxes = (aspect) => aspect?.boxes ?? (aspect?.box ? [aspect.box] : []);

/**
 * Whether `aspect` is in the image, or null if unknown. A label overrides the prediction.
 * @param {any} aspect
 * @returns {boolean | null}
 */
export function isPictured(aspect) {
  if (getBoxes(aspect).length) return true;
  return aspect.pictured ?? (aspect.attention ? aspect.attention.in_picture >= IN_PICTURE_THRESHOLD : null);
}

/** @param {any} aspect */
function buildCaption(aspect) {
  if (!aspect) return "";
  const name = `“${aspect.text}”`;
  const boxCount = getBoxes(aspect).length;
  if (boxCount) return `${name} is in the ${boxCount > 1 ? "boxes" : "box"}.`;
  if (aspect.pictured === false) return `${name} is marked as not in the picture.`;
  if (!aspect.attention) return "";
  if (!isPictured(aspect)) return `${name} was not found in the picture.`;
  return `Where the model looked for ${name} (${formatPercent(aspect.attention.in_picture)} sure it is pictured).`;
}

/** `frame` has exactly the image's size, and `element` adds the caption. */
export function createImageView() {
  const canvas = el("canvas", { class: "al-overlay", "aria-hidden": "true" });
  const frame = el("div", { class: "al-frame" });
  const caption = el("figcaption", { "aria-live": "polite" });
  const element = el("figure", { class: "al-picture", hidden: true }, frame, caption);

  /** @param {any} aspect */
  function showAspect(aspect) {
    const boxes = getBoxes(aspect);
    const pictured = aspect ? isPictured(aspect) : null;
    drawOverlay(canvas, pictured && !boxes.length ? aspect.attention?.grid : null);
    for (const box of frame.querySelectorAll(".al-box")) box.remove();
    const boxElements = boxes.map(([x0, y0, x1, y1]) => {
      const inset = [y0, 1 - x1, 1 - y1, x0].map((edge) => `${edge * 100}%`).join(" ");
      const attributes = { "data-polarity": aspect.polarity ?? "none", "data-only": boxes.length === 1 };
      return el("div", { class: "al-box", style: `inset: ${inset}`, ...attributes });
    });
    canvas.after(...boxElements);
    element.dataset.pictured = String(pictured ?? "unknown");
    caption.textContent = buildCaption(aspect);
  }

  /** @param {string | HTMLImageElement | null} source A URL, a decoded image, or null for none. */
  function setImage(source) {
    const image = typeof source === "string" ? el("img", { src: source }) : source;
    if (image) Object.assign(image, { alt: "The post's picture", draggable: false });
    frame.replaceChildren(...(image ? [image, canvas] : []));
    element.hidden = !image;
    showAspect(null);
  }

  return { element, frame, canvas, setImage, showAspect };
}
