"""Saves an imported model as a YAML or JSON spec, with its weights in a file beside it."""

from pathlib import Path

from graphc.onnx_import.conversion import Imported
from graphc_runtime.files.tensors import write_safetensors
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.specs.files import cannot_write
from graphc_schema.spec.tensors import GAP
from graphc_schema.spec.writing.text import as_file_text


def weights_path(spec: Path) -> Path:
    return spec.with_suffix(".safetensors")


def write_spec(imported: Imported, path: Path) -> None:
    weights = weights_path(path)
    if imported.weights and GAP.search(weights.name):
        fault = cannot_write(weights, "a spec reads `{...}` in a file's name as a param")
        raise InputError(fault.diagnostics)
    text = as_file_text(imported.with_file(weights.name), path)
    with write_atomically(path) as stream:
        stream.write(text.encode())
        if imported.weights:
            with write_atomically(weights) as weight_stream:
                write_safetensors(weight_stream, imported.weights)
