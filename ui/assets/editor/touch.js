/**
 * Prevent the browser's handling of the touch that began with `pointerDown` while `isCaptured()`.
 * Otherwise a quick drag ends in a fling, and the next tap only stops that fling.
 * @param {PointerEvent} pointerDown
 * @param {() => boolean} isCaptured
 */
export function captureTouch(pointerDown, isCaptured) {
  if (pointerDown.pointerType !== "touch") return;
  // The target receives the touch's events even after a render has detached it.
  const controller = new AbortController();
  const options = { signal: controller.signal, passive: false };
  const listen = (type, listener) => pointerDown.target.addEventListener(type, listener, options);
  listen("touchmove", (event) => event.cancelable && isCaptured() && event.preventDefault());
  for (const type of ["touchend", "touchcancel"]) listen(type, () => controller.abort());
}
