"""Zero-shot categories for terms and implicit aspects, by a sentence encoder."""
