const TAP_CLICK_DELAY_MS = 100; // A tap's click is dispatched in a later task than its pointerup.

/**
 * Wrap `render` so that it is deferred while a pointer is pressed on `element`. Replacing the
 * pressed node would cancel its click.
 * @param {HTMLElement} element
 * @param {() => void} render
 */
export function deferWhilePressed(element, render) {
  let [isPressed, isPending] = [false, false];
  let releaseTimer;

  function requestRender() {
    isPending = isPressed;
    if (!isPressed) render();
  }

  /** @param {PointerEvent} event */
  function handlePress({ button }) {
    clearTimeout(releaseTimer);
    isPressed = button === 0; // A context menu can suppress the other buttons' pointerup.
  }

  /** @param {PointerEvent} event */
  function handleRelease({ pointerType }) {
    const release = () => {
      isPressed = false;
      if (isPending) requestRender();
    };
    releaseTimer = setTimeout(release, pointerType === "touch" ? TAP_CLICK_DELAY_MS : 0);
  }

  element.addEventListener("pointerdown", handlePress, { capture: true });
  window.addEventListener("pointerup", handleRelease, { capture: true });
  window.addEventListener("pointercancel", handleRelease, { capture: true });
  return requestRender;
}
