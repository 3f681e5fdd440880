"""Trained models as safetensors, ONNX and int8 files."""
