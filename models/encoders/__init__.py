"""Pretrained text and image encoders."""
