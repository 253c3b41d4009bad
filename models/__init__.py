"""The systems and what they share. No database, no Gradio."""
