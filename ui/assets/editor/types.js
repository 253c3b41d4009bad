// Types that the editor's modules share. Offsets count code points, and `end` is exclusive.

/** @typedef {{start: number, end: number}} TextRange */
/** @typedef {string} Polarity One of `POLARITIES`. */

/**
 * A span as the server serializes it. The editor passes on every key that it does not know.
 * @typedef {TextRange & {polarity?: Polarity, [field: string]: any}} SpanRecord
 */

/**
 * A span of a draft, with its prediction merged in. `parentId` is an opinion's aspect.
 * @typedef {SpanRecord & {
 *   spanId: number,
 *   kind: "aspect" | "opinion" | "implicit",
 *   origin?: "stored" | "suggested" | "added",
 *   parentId?: number,
 *   text: string,
 * }} Span
 */

/** @typedef {{aspects?: SpanRecord[], implicit_aspects?: SpanRecord[]}} Annotation */

/**
 * What a project labels, from `serialize_label_config`.
 * @typedef {object} LabelConfig
 * @property {string[]} fields The optional fields that are labelled.
 * @property {string[]} hidden_fields The optional fields that are not.
 * @property {string[]} prediction_keys
 * @property {{name: string, description: string}[]} categories
 * @property {string} guidelines
 */

/**
 * A post, from `serialize_task`. Its own `aspects` are a stored annotation.
 * @typedef {Annotation & {
 *   id: string,
 *   text: string,
 *   name?: string,
 *   project?: string,
 *   config?: LabelConfig,
 *   picture?: string,
 *   picture_notice?: string,
 *   suggestion?: Annotation & {id?: string, model?: string, warning?: string},
 *   blind?: boolean,
 *   flagged?: boolean,
 *   decided?: boolean,
 *   copies?: number,
 *   revision?: number,
 *   version?: number,
 *   baseKey?: string,
 *   savedAs?: string,
 *   originLabel?: string,
 * }} Post
 */

/**
 * A post with its editing state.
 * @typedef {object} Entry
 * @property {Post} post
 * @property {import("./draft.js").Draft} draft
 * @property {HTMLImageElement | null} image
 * @property {boolean} [wasShown]
 * @property {boolean} [wasSaved] Whether the user has saved this entry.
 * @property {string} [message] Shown once, when the entry is next displayed.
 */

/** @typedef {Annotation & {kind: string, comment?: string, seconds?: number}} UserResponse */

/**
 * An item of the outbox. These keys are stored in browsers, so they must not be renamed.
 * @typedef {object} PendingSave
 * @property {UserResponse & Record<string, any>} save The payload of `annotate_save`.
 * @property {Post} post
 * @property {string} [refused] The server's error message.
 * @property {boolean} [passing] Whether the error is retryable.
 * @property {string} [code] The server's error code.
 */

/**
 * Supplies an editor's posts, and receives its responses.
 * @typedef {object} EditorSession
 * @property {string} saveLabel
 * @property {boolean} [canSkip]
 * @property {boolean} [canFlag]
 * @property {(entry: Entry, response: UserResponse) => void} submit Stores the response and shows
 *   another post. Throws a DOMException if the browser's storage is full.
 * @property {(post: Post, range: TextRange) => Promise<SpanRecord>} predictSpan
 * @property {(entry: Entry) => void} onEdit
 * @property {(entry: Entry) => string | null} getSaveState Describes the saved annotation of
 *   `entry` while the server does not hold it.
 * @property {() => unknown} [goBack]
 */

export {};
