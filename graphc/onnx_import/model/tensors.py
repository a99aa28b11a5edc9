"""Reads a model's file, and the tensors in it or beside it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from graphc.onnx_import.nodes import NARROW, dtype_for
from graphc.onnx_import.refusals import Unsupported
from graphc_runtime.files.tensors import damaged_or_pointer
from graphc_schema.diagnostics.specs.files import cannot_read, damaged_file, read_failure
from graphc_schema.reads import FileVersion
from graphc_schema.types import Array, DType, TensorInfo
from graphc_schema.types.arrays import read_array


def read_model(file: FileVersion) -> onnx.ModelProto:
    """Leaves external data where it is."""
    path = file.path
    try:
        # A pipe changes as it is read.
        with file.open() if file.absolute.is_file() else file.absolute.open("rb") as stream:
            model = onnx.ModelProto.FromString(stream.read())
    except (OSError, ValueError) as error:
        raise read_failure(path, error) from None
    except DecodeError:
        raise damaged_or_pointer(path, "ONNX", "it is truncated, or of another kind") from None
    if not model.HasField("graph"):
        raise damaged_file(path, "ONNX", "it holds no graph")
    return model


def bits_of(array: Array) -> int:
    """How wide the model's numbers are, which may be less than the array's."""
    marks = array.dtype.metadata
    return int(marks["bits"]) if marks else 8 * array.itemsize


class TensorReader:
    """`folder` is where external data lies; None for a model that came from no file."""

    def __init__(self, folder: Path | None, find: Callable[[Path], FileVersion]) -> None:
        self._folder = folder
        self._find = find

    def __call__(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
        if isinstance(tensor, onnx.SparseTensorProto):
            return self._dense(tensor)
        if tensor.data_type in NARROW:
            return self._narrow(tensor, *NARROW[tensor.data_type])
        info = TensorInfo(dtype_for(tensor.data_type), tensor.dims)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            return self._external(tensor, info)
        return onnx.numpy_helper.to_array(tensor)

    def _narrow(self, tensor: onnx.TensorProto, dtype: DType, bits: int) -> Array:
        """The array's dtype remembers the bits, for `bits_of`."""
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            length = -(-TensorInfo(dtype, tensor.dims).fixed_size * bits // 8)
            raw = self._external(tensor, TensorInfo(DType.U8, [length])).tobytes()
            tensor = onnx.TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=raw)
        marked = np.dtype(dtype.numpy, metadata={"bits": bits})
        return onnx.numpy_helper.to_array(tensor).astype(dtype.numpy).view(marked)

    def _dense(self, tensor: onnx.SparseTensorProto) -> Array:
        values, indices = self(tensor.values), self(tensor.indices)
        array = np.zeros(tuple(tensor.dims), values.dtype)
        # Unlike indexing, these refuse a negative position, and too few coordinates.
        if indices.ndim == 1:
            positions = np.ravel_multi_index((indices,), (array.size,))
        else:
            positions = np.ravel_multi_index(tuple(indices.T), array.shape)
        array.reshape(-1)[positions] = values
        return array

    def _external(self, tensor: onnx.TensorProto, info: TensorInfo) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if self._folder is None:
            fix = "pass the model's path, or load it with its external data"
            raise Unsupported("its data lies in a file beside the model", fix)
        if not (location := entries.get("location")):
            raise ValueError("it does not say which file holds its data")
        path = self._folder / location
        # By name only: the files in a hub's cache are links into another folder.
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise ValueError(f"its data, `{location}`, lies outside the model's folder")
        file = self._find(path)
        offset = int(entries.get("offset", 0))
        if offset < 0 or int(entries.get("length", info.fixed_nbytes)) != info.fixed_nbytes:
            raise ValueError(f"its offset or length in `{path}` does not fit {info}")
        if file.absolute.exists() and not file.absolute.is_file():
            raise cannot_read(path, "it is not a regular file")
        try:
            if file.absolute.stat().st_size < offset + info.fixed_nbytes:
                raise damaged_file(path, "ONNX data", "it is truncated")
            with file.open() as stream:
                return read_array(stream, offset, info)
        except OSError as error:
            raise read_failure(path, error) from None
