"""Writes the data of the examples that classify digits.

`python examples/make_digits.py build/digits.npz` is for digits.yaml. Given a folder, it writes
train.csv and held_out.csv there, for classifier/.

The 1,797 images are from "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(1998), of the UCI Machine Learning Repository. scikit-learn ships a copy.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

MOST_INK = 16


def write_arrays(path: Path, parts: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    arrays = {}
    for part, (images, labels) in parts.items():
        arrays[f"{part}.images"] = (images / MOST_INK).astype(np.float32)
        arrays[f"{part}.labels"] = labels.astype(np.int64)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        np.savez(stream, **arrays)


def write_tables(folder: Path, parts: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for part, (images, labels) in parts.items():
        headings = ",".join([*(f"p{at}" for at in range(images.shape[1])), "digit"])
        table = np.column_stack([images, labels])
        np.savetxt(folder / f"{part}.csv", table, "%d", ",", header=headings, comments="")


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes scikit-learn's digits.")
    parser.add_argument("output", type=Path, help="a .npz file, or a folder for two .csv files")
    output = parser.parse_args().output
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        sys.exit("scikit-learn is missing: run `pip install scikit-learn`")

    images, labels = load_digits(return_X_y=True)
    held_out = np.arange(len(labels)) % 5 == 0
    rows = {"train": ~held_out, "held_out": held_out}
    write = write_arrays if output.suffix == ".npz" else write_tables
    try:
        write(output, {part: (images[x], labels[x]) for part, x in rows.items()})
    except OSError as error:
        sys.exit(f"cannot write {output}: {error.strerror}")
    print(f"wrote {output}: {(~held_out).sum()} rows to train on, {held_out.sum()} held out")


if __name__ == "__main__":
    main()
