"""Writes the data for digits.yaml: `python examples/make_digits.py build/digits.npz`.

The 1,797 images are from "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(1998), of the UCI Machine Learning Repository. scikit-learn ships a copy.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

MOST_INK = 16


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes scikit-learn's digits as a .npz file.")
    parser.add_argument("output", type=Path, help="the .npz file to write")
    output = parser.parse_args().output
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        sys.exit("scikit-learn is missing: run `pip install scikit-learn`")

    images, labels = load_digits(return_X_y=True)
    held_out = np.arange(len(labels)) % 5 == 0
    arrays = {}
    for part, rows in (("train", ~held_out), ("held_out", held_out)):
        arrays[f"{part}.images"] = (images[rows] / MOST_INK).astype(np.float32)
        arrays[f"{part}.labels"] = labels[rows].astype(np.int64)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("wb") as stream:
            np.savez(stream, **arrays)
    except OSError as error:
        sys.exit(f"cannot write {output}: {error.strerror}")
    print(f"wrote {output}: {(~held_out).sum()} rows to train on, {held_out.sum()} held out")


if __name__ == "__main__":
    main()
