"""Saves an imported model as a YAML or JSON spec, with its weights in a file beside it."""

import json
import math
import re
from pathlib import Path

import yaml

from graphc.onnx_import.conversion import Imported
from graphc_runtime.files.tensors import write_safetensors
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.specs.files import cannot_write


class _Dumper(yaml.SafeDumper):
    """Indents lists, and quotes whatever our reader, by YAML 1.2, would take for a number."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    is_number = re.fullmatch(r"[-+]?(\.?[0-9][\w.+-]*)", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "'" if is_number else None)


_Dumper.add_representer(str, _represent_text)


def weights_path(spec: Path) -> Path:
    return spec.with_suffix(".safetensors")


def write_spec(imported: Imported, path: Path) -> None:
    weights = weights_path(path)
    if imported.weights and re.search(r"\{[^\W\d][\w.]*\}", weights.name):
        fault = cannot_write(weights, "a spec reads `{...}` in a file's name as a param")
        raise InputError(fault.diagnostics)
    sections = imported.with_file(weights.name)
    if path.suffix.lower() == ".json":
        text = json.dumps(sections, indent=2) + "\n"
    else:
        text = yaml.dump(
            sections, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf
        )
    with write_atomically(path) as stream:
        stream.write(text.encode())
        if imported.weights:
            with write_atomically(weights) as weight_stream:
                write_safetensors(weight_stream, imported.weights)
