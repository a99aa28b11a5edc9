"""IR to ONNX. `model.export_model` is the way in; only what writes protobuf imports `onnx`."""
