"""What an ONNX model holds, before any of it is converted."""
