"""The prefixes that keep tensor ids apart."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from graphc_schema.diagnostics.errors import IrError


@dataclass(frozen=True, slots=True)
class Scope:
    """A path of names: `Scope() / "a" / "b"` prints as `a/b`."""

    names: tuple[str, ...] = ()

    def __truediv__(self, name: str) -> Scope:
        return Scope((*self.names, name)) if name else self

    def __str__(self) -> str:
        return "/".join(self.names)

    @property
    def parent(self) -> Scope:
        return Scope(self.names[:-1])

    def add_to(self, tensor_id: str) -> str:
        return f"{self}/{tensor_id}" if self.names else tensor_id

    def remove_from(self, tensor_id: str) -> str:
        prefix = self.add_to("")
        if not tensor_id.startswith(prefix):
            raise IrError(f"cannot remove the scope {self} from {tensor_id}, which is not in it")
        return tensor_id.removeprefix(prefix)

    def outwards(self) -> Iterator[Scope]:
        """This scope, and each one around it."""
        for length in range(len(self.names), -1, -1):
            yield Scope(self.names[:length])
