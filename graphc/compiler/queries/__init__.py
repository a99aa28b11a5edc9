"""All that the rest of graphc may ask of the compiler. The answers are text, places, diagnostics
and IR, and never the compiler's own trees or values.

- `resolved`: of a spec, its diagnostics, its IR, its `outline` and its `spec_tests`.
- `analysis`: of a text in an editor, its problems. From that, `symbols` says what stands at an
  offset, `labels` what is defined in a stretch, and `scopes` what is visible at a place.
- `library`: what ships with graphc.
- `models`: the spec of an ONNX model.
"""
