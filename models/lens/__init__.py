"""Lens: the PyTorch model, its decoder, and its ONNX export and runtime."""
