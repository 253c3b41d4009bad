// "Correct this" on the Analyse page leaves its prediction in `window.aspectlensCorrect`.

const PROPERTY_NAME = "aspectlensCorrect";

/** @returns {any} The record from `serialize_post` that is waiting to be corrected, if any. */
export const getCorrectionRequest = () => window[PROPERTY_NAME];

export function clearCorrectionRequest() {
  window[PROPERTY_NAME] = null;
}
