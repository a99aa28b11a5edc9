"""Writing a model to its file, and weights that do not fit there to a second one."""

from pathlib import Path

from onnx import TensorProto

from graphc_runtime import thresholds
from graphc_runtime.backends.onnx.model import Exported
from graphc_runtime.backends.onnx.writer import raw_bytes
from graphc_schema.atomic import write_atomically

_FRAMING_BYTES = 16
# Where a weight starts at a multiple of this, every system can map it into memory.
_ALIGNMENT = 1 << 16


def data_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def fits_a_message(nbytes: int) -> bool:
    return nbytes <= thresholds.LARGEST_PROTOBUF_BYTES


def needs_data_file(exported: Exported) -> bool:
    weights = sum(data.info.fixed_nbytes + _FRAMING_BYTES for _, data in exported.weights)
    return not fits_a_message(exported.model.ByteSize() + weights)


def serialized(exported: Exported) -> bytes:
    contents: bytes = exported.with_weights_inside().SerializeToString(deterministic=True)
    return contents


def save_model(exported: Exported, path: Path) -> list[Path]:
    """Gives the files that it wrote. Neither takes its place until both are complete."""
    if not needs_data_file(exported):
        with write_atomically(path) as stream:
            stream.write(serialized(exported))
        return [path]
    beside, offset = data_path(path), 0
    with write_atomically(path) as stream, write_atomically(beside) as weights:
        for tensor, data in exported.weights:
            if data.info.fixed_nbytes >= _ALIGNMENT:
                offset += weights.write(bytes(-offset % _ALIGNMENT))
            refer_to_file(tensor, beside.name, offset, data.info.fixed_nbytes)
            offset += weights.write(raw_bytes(data))
        stream.write(exported.model.SerializeToString(deterministic=True))
        stream.flush()
    return [path, beside]


def refer_to_file(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
