"""A loaded model: tensors of known type, and the steps that make them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .errors import popart_exception

UPDATE = "ai.graphcore.CopyVarUpdate"


@dataclass
class Tensor:
    dtype: np.dtype
    shape: tuple
    # The value of a constant, or the first value of a variable.
    data: np.ndarray | None = None
    constant: bool = False
    # What a walk back through foldable ops and call sites takes the value to be, rightly or not.
    traced: np.ndarray | None = None

    @classmethod
    def holding(cls, array, constant=True):
        return cls(array.dtype, array.shape, array, constant, array)

    @property
    def size(self):
        return int(np.prod(self.shape))

    @property
    def info(self):
        return f"{self.dtype}{list(self.shape)}"

    def as_argument(self):
        return Tensor(self.dtype, self.shape, traced=self.traced)


@dataclass
class Step:
    op: str
    inputs: list
    outputs: list
    attributes: dict
    # Operands that were read at load time, by position. They are not read again.
    fixed: dict = field(default_factory=dict)
    graphs: list = field(default_factory=list)

    @property
    def reads(self):
        return [name for at, name in enumerate(self.inputs) if name and at not in self.fixed]

    @property
    def has_side_effect(self):
        inner = (step for graph in self.graphs for step in graph.steps)
        return self.op in ("ai.graphcore.Abort", UPDATE) or any(
            step.has_side_effect for step in inner
        )

    @property
    def ipu(self):
        return self.attributes.get("__ipu_number")

    @property
    def stage(self):
        return self.attributes.get("__pipeline_stage")


@dataclass
class Graph:
    name: str
    tensors: dict = field(default_factory=dict)
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    steps: list = field(default_factory=list)

    def add(self, name, tensor):
        check_name(name)
        if name in self.tensors:
            raise popart_exception(f"tensor {name} already in M")
        self.tensors[name] = tensor

    def add_input(self, name, tensor):
        self.add(name, tensor)
        self.inputs.append(name)

    def get(self, name):
        if name not in self.tensors:
            raise popart_exception(f"No Ir::Tensor with TensorId '{name}' in graph '{self.name}'")
        return self.tensors[name]

    def results(self):
        return [self.tensors[name] for name in self.outputs]

    def walk(self):
        """This graph and those that it calls, each once."""
        found = {self.name: self}
        for step in self.steps:
            for called in step.graphs:
                if called.name not in found:
                    found.update((graph.name, graph) for graph in called.walk())
        return list(found.values())


def check_name(name):
    # Stricter than PopART, which goes wrong only if the part before the slash names a graph.
    if "/" in name:
        raise popart_exception(f"'{name}' would be read as a scope and a name")


def garbage(shape, dtype):
    """Stands for memory that nothing wrote. It is never zero, so a test notices."""
    dtype = np.dtype(dtype)
    return np.full(shape, {"f": np.nan, "b": True}.get(dtype.kind, 0x5A), dtype)
