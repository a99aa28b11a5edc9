"""TfIdfVectorizer, for tokens that are integers.

The tokens of the pool are numbered, and then its prefixes of each length. A prefix's number and a
token's make the key of the next prefix, so an n-gram takes n searches, however large the pool is.
"""

from __future__ import annotations

import itertools

import numpy as np

from graphc.onnx_import.converters.classical.tables import (
    as_rows,
    floats,
    integers,
    looked_up,
    refuse_strings,
)
from graphc.onnx_import.converters.common import positions
from graphc.onnx_import.expr.operations import ops, updated
from graphc.onnx_import.expr.terms import Term, constant
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.refusals import Malformed
from graphc_schema.types import Array, DType


def _pool(node: Node) -> list[tuple[Array, Array]]:
    """For each length that counts, its n-grams as rows, and their columns in the result."""
    pool, columns = integers(node, "pool_int64s"), integers(node, "ngram_indexes")
    parts = np.split(pool, integers(node, "ngram_counts"))[1:]
    if any(part.size % length for length, part in enumerate(parts, 1)):
        raise Malformed("its `ngram_counts` do not cut its pool into whole n-grams")
    grams = [part.reshape(-1, length) for length, part in enumerate(parts, 1)]
    ends = [0, *itertools.accumulate(map(len, grams))]
    if not ends[-1] or ends[-1] != len(columns) or columns.min() < 0:
        raise Malformed(f"its `ngram_indexes` are not the positions of {ends[-1]} n-grams")
    lengths = range(node.attr("min_gram_length"), node.attr("max_gram_length") + 1)
    return [
        (own, columns[start : start + len(own)])
        for own, start in zip(grams, ends, strict=False)
        if own.size and own.shape[1] in lengths
    ]


def _columns(tokens: Term, grams: Array, columns: Array, skips: int, spare: int) -> Term:
    """The column of the n-gram at each `[row, skip, start]`, or the `spare` one."""
    vocabulary, numbers = np.unique(grams, return_inverse=True)
    numbers, base, length = numbers.reshape(grams.shape), len(vocabulary) + 1, grams.shape[1]
    if length == 1:
        return looked_up(tokens, grams[:, 0], columns, spare, "unigram")[:, None]
    # 0 stands for a token or prefix that the pool lacks, and for what lies past the end.
    known = looked_up(tokens, vocabulary, np.arange(1, base), 0, "token")
    padded = ops.pad(known, [[0, 0], [0, (length - 1) * (skips + 1)]])
    starts, strides = ops.arange(tokens.dims[1]), positions(skips + 1, 0, 2) + 1
    found, prefixes = known[:, None], numbers[:, 0] + 1
    for place in range(1, length):
        keys = prefixes * base + numbers[:, place] + 1
        prefixes = np.unique(keys, return_inverse=True)[1] + 1
        key = found * base + ops.take(padded, starts + strides * place, axis=1)
        values, default = (columns, spare) if place == length - 1 else (prefixes, 0)
        found = looked_up(key, keys, values, default, "ngram")
    return found


def _tf_idf_vectorizer(node: Node, x: Term) -> Term:
    refuse_strings(node, "pool_strings")
    mode, skips = node.choice("mode", ("TF", "IDF", "TFIDF")), node.attr("max_skip_count")
    if skips < 0 or not x.dtype.is_integer:
        raise Malformed(f"it cannot count the n-grams of {x.info} with {skips} skips")
    tokens, pool = as_rows(x).cast(DType.I64), _pool(node)
    indexes, weights = integers(node, "ngram_indexes"), floats(node, "weights")
    width = int(indexes.max()) + 1
    counts = ops.zeros([tokens.dims[0], width + 1])
    for grams, columns in pool:
        key = positions(tokens.dims[0], 0, 3), _columns(tokens, grams, columns, skips, width)
        counts = updated(counts, key, 1, add=True)
    y = ops.minimum(counts[:, :width], 1) if mode == "IDF" else counts[:, :width]
    if weights.size and mode != "TF":
        if len(weights) != len(indexes):
            raise Malformed(f"it has {len(weights)} weights for {len(indexes)} n-grams")
        by_column = np.zeros(width, np.float32)
        by_column[indexes] = weights
        y = y * constant(by_column, hint="idf")
    return y[0] if x.rank == 1 else y


CONVERTERS: dict[str, Converter] = {"TfIdfVectorizer": _tf_idf_vectorizer}
