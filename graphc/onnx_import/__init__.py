"""ONNX model to spec.

`model` reads the interface, and `walker` goes through the nodes. Each has a function in
`converters`, which computes with `terms`. `printer` turns the expressions of those into a spec.
`search` repeats that conversion while `narrowing` fits the sizes to what the nodes demand.
"""
