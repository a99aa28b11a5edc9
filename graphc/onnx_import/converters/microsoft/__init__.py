"""The ops of `com.microsoft`, as ONNX Runtime computes them on the CPU."""
