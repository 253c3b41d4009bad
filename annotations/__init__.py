"""Labelled data: its types, its store and its file formats. No torch, no Gradio."""
