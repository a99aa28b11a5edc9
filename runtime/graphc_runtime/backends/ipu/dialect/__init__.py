"""The ONNX that PopART reads: opset 11, a few `ai.graphcore` operators, and rules of its own."""
