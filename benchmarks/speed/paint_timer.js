// Times a key press to the frame that shows the next post's text, highlights and image.
// Its state is in sessionStorage, because some tools load a new page for each post.

(() => {
  const getTime = () => performance.timeOrigin + performance.now();

  /** The post on screen, or null while any part of it is missing. */
  function readPost([textSelector, highlightSelector, imageSelector]) {
    const text = document.querySelector(textSelector)?.textContent.trim();
    const image = [...document.querySelectorAll(imageSelector)].find(
      (img) => img.complete && img.naturalWidth,
    );
    const isComplete = text && image && document.querySelectorAll(highlightSelector).length >= 2;
    return isComplete ? { text, imageUrl: image.src } : null;
  }

  function pollNextPost() {
    const { selectors, previous, pressedAt } = JSON.parse(sessionStorage.timer ?? "{}");
    if (!pressedAt) return;
    const post = readPost(selectors);
    if (!post || post.text === previous.text || post.imageUrl === previous.imageUrl) {
      requestAnimationFrame(pollNextPost);
      return;
    }
    sessionStorage.removeItem("timer");
    // A task that is queued during a frame runs once that frame is painted.
    setTimeout(() => sessionStorage.setItem("elapsed", String(getTime() - pressedAt)));
  }

  function armTimer(selectors) {
    sessionStorage.removeItem("elapsed");
    sessionStorage.timer = JSON.stringify({ selectors, previous: readPost(selectors) });
  }

  function startTimer(event) {
    if (event.key === "Control" || !sessionStorage.timer) return;
    const pressedAt = performance.timeOrigin + event.timeStamp;
    sessionStorage.timer = JSON.stringify({ ...JSON.parse(sessionStorage.timer), pressedAt });
    requestAnimationFrame(pollNextPost);
  }

  Object.assign(window, { readPost, armTimer });
  if (window === top && location.protocol === "http:") {
    addEventListener("keydown", startTimer, true);
    requestAnimationFrame(pollNextPost);
  }
})();
