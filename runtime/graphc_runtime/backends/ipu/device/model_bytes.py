"""An exported model as PopART is given it, and the folder in which its compiled form is kept."""

import hashlib
from pathlib import Path

from google.protobuf.message import EncodeError
from onnx import ModelProto

from graphc_runtime.backends.onnx.files import fits_a_message, needs_data_file, refer_to_file
from graphc_runtime.backends.onnx.model import Exported
from graphc_runtime.backends.onnx.writer import raw_bytes
from graphc_runtime.files.user_cache import cache_folder
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.runs.exporting import cannot_export


def engine_folder(exported: Exported) -> Path:
    """One for each model. PopART's own key covers the ops but not the values of constants, so in a
    shared folder a program could be answered with another one's weights."""
    digest = hashlib.sha256(_serialized(exported.model))
    for _, data in exported.weights:
        digest.update(raw_bytes(data))
    return cache_folder("ipu") / digest.hexdigest()


def model_bytes(exported: Exported, folder: Path) -> bytes:
    """Weights too large for one message go to a file in `folder`. Uses `exported` up."""
    if not needs_data_file(exported):
        return _serialized(exported.with_weights_inside())
    # PopART looks for the file from the working directory, not from the model's.
    path, offset = folder.absolute() / "weights.data", 0
    with write_atomically(path) as stream:
        for tensor, data in exported.weights:
            refer_to_file(tensor, str(path), offset, data.info.fixed_nbytes)
            offset += stream.write(raw_bytes(data))
    return _serialized(exported.model)


def _serialized(model: ModelProto) -> bytes:
    try:
        message: bytes | None = model.SerializeToString(deterministic=True)
    except (EncodeError, ValueError):
        message = None
    if message is None or not fits_a_message(len(message)):
        raise cannot_export("the program", "its ops and their constants take more than 2 GiB")
    return message
