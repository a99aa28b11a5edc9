"""The `onnxruntime` back end: exports the program, with its checks as values, and runs that."""
