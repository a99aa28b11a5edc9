"""Machine learning other than networks: the domain `ai.onnx.ml`, and counts of n-grams.

Where the standard is vague, as it is on classifiers with one score, these follow ONNX Runtime.
"""
