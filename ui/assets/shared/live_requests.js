// Requests that follow a form's inputs: one at a time, and only the latest one renders.

import { callServer } from "./rpc.js";

const STATUS_INTERVAL_MS = 1000;
const MAX_ATTEMPTS = 6;

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Returns a function that runs `task` after a delay. A newer call cancels the delay, and makes
 * `isLatest` false for a running task, after which it runs.
 * @param {(isLatest: () => boolean) => Promise<void>} task
 * @returns {(delayMs?: number) => void}
 */
export function createLatestScheduler(task) {
  let latestId = 0;
  let running = Promise.resolve();
  return async (delayMs = 0) => {
    const id = ++latestId;
    const isLatest = () => id === latestId;
    await sleep(delayMs);
    running = running.then(() => (isLatest() ? task(isLatest) : undefined)).catch(reportError);
  };
}

/**
 * Call a handler that may wait for a model's download or export, and report the progress.
 * A call that times out is repeated, after any download has ended.
 * @param {string} endpoint
 * @param {object} payload
 * @param {(message: string) => void} onProgress
 */
export async function callModel(endpoint, payload, onProgress) {
  let isSettled = false;
  let isDownloading = false;
  (async () => {
    for (await sleep(STATUS_INTERVAL_MS); !isSettled; await sleep(STATUS_INTERVAL_MS)) {
      const { message } = await callServer("analyse_get_status").catch(() => ({ message: null }));
      isDownloading = Boolean(message);
      if (message && !isSettled) onProgress(message);
    }
  })();
  try {
    for (let attempt = 1; ; attempt++) {
      try {
        return await callServer(endpoint, payload);
      } catch (error) {
        if (error.name !== "TimeoutError" || attempt === MAX_ATTEMPTS) throw error;
      }
      while (isDownloading) await sleep(STATUS_INTERVAL_MS);
      onProgress("Preparing the model for this processor, once only…");
    }
  } finally {
    isSettled = true;
  }
}
