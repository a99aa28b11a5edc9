"""A model to import, and what the caller has said about its dimensions and inputs."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from graphc.onnx_import.model.dimensions import declared_bounds, declared_shapes, formula_in
from graphc.onnx_import.model.graphs import initializers_of
from graphc.onnx_import.model.tensors import TensorReader, read_model
from graphc.onnx_import.names import Namer, identifier
from graphc_runtime.feeds import conform, shapes_of
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import whole_file
from graphc_schema.diagnostics.specs.naming import bad_param_value, unknown_member
from graphc_schema.diagnostics.specs.sizing import size_out_of_bounds
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.reads import FileVersion
from graphc_schema.types import Array, DType, TensorInfo
from graphc_schema.types.sizes import Bounds

# Before this IR version, every initializer had to be listed as an input.
_FIRST_WITH_DEFAULTS = 4


class Request:
    """`params` makes params of named dimensions; `freeze` fixes dimensions and inputs. What is
    said of a dimension is kept under the name that the spec gives it. `find` refuses the files that
    may not be read."""

    def __init__(
        self,
        source: onnx.ModelProto | Path,
        params: Mapping[str, object],
        freeze: Mapping[str, Any],
        find: Callable[[Path], FileVersion],
    ) -> None:
        path = source if isinstance(source, Path) else None
        if not isinstance(source, Path | onnx.ModelProto):
            raise wrong_value("a ModelProto or a path", f"a {type(source).__name__}")
        self.model = read_model(find(source)) if isinstance(source, Path) else source
        self.name = path.stem if path else self.model.graph.name
        self.span = whole_file(str(path or "<model>"))
        self.read = TensorReader(path.parent if path else None, find)
        stored = initializers_of(self.model.graph)
        self.inputs = [
            value
            for value in self.model.graph.input
            if value.name not in stored or self.model.ir_version >= _FIRST_WITH_DEFAULTS
        ]
        names = [value.name for value in self.inputs]
        self.frozen_inputs = {name: value for name, value in freeze.items() if name in names}
        bounds = declared_bounds(self.model)
        # In our exports a default may be for sizes, and an empty one stands for none given.
        optional = [name for name in names if bounds and name in stored]
        blank = {name for name in optional if 0 in stored[name].dims}
        self.shapes = declared_shapes(self.inputs, blank)
        self.open_shapes = {
            name: shape
            for name, shape in self.shapes.items()
            if (name not in stored or name in optional) and name not in freeze
        }
        self.input_names, self.size_names = self._spec_names()
        # A dimension goes by its name in the model, and by that in the spec.
        self._dimensions = (
            {identifier(dim, "size"): name for dim, name in self.size_names.items()}
            | self.size_names
            | {name: name for name in self.size_names.values()}
        )
        own = {dim: name for dim, name in self.size_names.items() if dim in bounds}
        self.bounds = {name: bounds[dim] for dim, name in own.items()} | {
            self.size_names[dim]: Bounds(0)
            for name in self.open_shapes.keys() & blank
            for dim in self.shapes[name]
            if isinstance(dim, str)
        }
        others = {name: value for name, value in freeze.items() if name not in names}
        self.frozen_sizes = self._sizes(others, "input or named dimension", names)
        self.sizes = self._sizes(params, "named dimension") | self.frozen_sizes
        # Only ours are trusted. Others write `past + 1` for a mask as long as `past + sequence`.
        self.formulas = {
            name: formula
            for dim, name in self.size_names.items()
            if own and dim not in own and name not in self.sizes
            if (formula := formula_in(dim, own)) is not None
        }

    def _spec_names(self) -> tuple[dict[str, str], dict[str, str]]:
        """What the spec calls each input, and each named dimension."""
        namer, inputs, sizes = Namer(), {}, {}
        for name in self.shapes:
            for dim in self.open_shapes.get(name, ()):
                if isinstance(dim, str) and dim not in sizes:
                    sizes[dim] = namer.fresh(dim, "size")
            inputs[name] = namer.fresh(name, "input")
        # Of two that prove to be one the first is kept, and a name of the model's is the better.
        named = {dim.dim_param for x in self.inputs for dim in x.type.tensor_type.shape.dim}
        return inputs, dict(sorted(sizes.items(), key=lambda item: item[0] not in named))

    def _sizes(
        self, given: Mapping[str, Any], noun: str, others: Sequence[str] = ()
    ) -> dict[str, int]:
        sizes = {}
        for name, value in given.items():
            if name not in self._dimensions:
                raise unknown_member(name, noun, "the model", [*self._dimensions, *others])
            if isinstance(value, bool) or not re.fullmatch("[0-9]{1,18}", str(value)):
                raise bad_param_value(name, "a size", f"`{shorten(str(value))}`")
            size = sizes[self._dimensions[name]] = int(str(value))
            if size not in (bounds := self.bounds.get(self._dimensions[name], Bounds(0))).allowed:
                raise size_out_of_bounds(name, size, str(bounds))
        return sizes

    def frozen_array(self, value: onnx.ValueInfoProto, dtype: DType) -> Array:
        given = self.frozen_inputs[value.name]
        shape = shapes_of({value.name: given}).get(value.name, ())
        declared = self.shapes[value.name] if value.type.tensor_type.HasField("shape") else shape
        found = dict(enumerate(shape))
        wanted = [
            dim if isinstance(dim, int) else found.get(axis, 1) for axis, dim in enumerate(declared)
        ]
        with raising(InputError):
            return conform(given, TensorInfo(dtype, wanted), f"input `{value.name}`")
