// Calls to the handlers that `register_rpc` registers. Gradio's `trigger` returns no promise, and
// reloads the page when it fails, so these functions post to the handlers' URLs directly.

const TIMEOUT_MS = 30_000;

/** An error reply. `retryable` marks a transient cause, such as a full disk. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {{retryable?: boolean, code?: string}} [details]
   */
  constructor(message, { retryable = false, code = "" } = {}) {
    super(message);
    this.retryable = retryable;
    this.code = code;
  }
}

/** The caller's session no longer belongs to the user who opened the page. */
export class SignedOutError extends Error {}

/**
 * @param {string} path
 * @param {object} [payload] Sent by POST. Without it the request is a GET.
 */
async function sendRequest(path, payload) {
  const postOptions = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ data: [payload] }),
  };
  const response = await fetch(new URL(`gradio_api/${path}`, document.baseURI), {
    ...(payload && postOptions),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response;
  if (response.status > 500) throw new Error(`A proxy answered with status ${response.status}.`);
  const { error } = await response.json();
  const message = error ?? "The server failed. Its log has the cause.";
  throw new ApiError(message, { retryable: response.status === 429 });
}

/** @param {any[]} outputs */
function unwrapReply([reply]) {
  if (reply.signed_out) throw new SignedOutError(reply.refused);
  if (reply.refused) {
    throw new ApiError(reply.refused, { retryable: reply.passing, code: reply.code });
  }
  return reply;
}

/**
 * @param {string} endpoint
 * @param {object} [payload]
 */
export async function callServer(endpoint, payload = {}) {
  const response = await sendRequest(`run/${endpoint}`, payload);
  return unwrapReply((await response.json()).data);
}

/**
 * Call a handler that runs a model, through Gradio's queue.
 * @param {string} endpoint
 * @param {object} payload
 */
export async function callQueued(endpoint, payload) {
  const { event_id } = await (await sendRequest(`call/${endpoint}`, payload)).json();
  const events = await (await sendRequest(`call/${endpoint}/${event_id}`)).text();
  const result = events.match(/^event: complete\ndata: ([^\n]*)/m);
  if (!result) throw new Error(`The queued call to ${endpoint} did not complete.`);
  return unwrapReply(JSON.parse(result[1]));
}

/**
 * The message to show for an error that a call threw.
 * @param {Error} error
 */
export function describeError(error) {
  if (error instanceof ApiError || error instanceof SignedOutError) return error.message;
  if (error.name === "TimeoutError") return "The server is slow. It may still be loading the model.";
  console.error(error);
  return "The server cannot be reached. Check your connection.";
}
