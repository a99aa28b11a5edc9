"""Files on the Hugging Face Hub, through its client and its cache."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.files import cannot_download, unsupported_dtype
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.ir.tensor import Data
from graphc_schema.types import Array, Shape, TensorInfo

if TYPE_CHECKING:
    from graphc_runtime.tensor_files import Stored

_ADDRESS = re.compile(r"hf://(?P<repository>[\w.-]+/[\w.-]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")


class HubFile(NamedTuple):
    address: str
    repository: str
    revision: str | None
    file: str

    @staticmethod
    def parse(address: str) -> HubFile:
        found = _ADDRESS.fullmatch(address)
        if not found or {"..", ""} & {*found["file"].split("/"), found["revision"]}:
            raise cannot_download(
                address, "the address is malformed", "write `hf://owner/model[@revision]/file`"
            )
        return HubFile(address, found["repository"], found["revision"], found["file"])

    def download(self) -> Path:
        """A file that is in the cache is used as it is, without asking the Hub."""
        with self._client() as hub:
            return self.cached() or Path(
                hub.hf_hub_download(self.repository, self.file, revision=self.revision)
            )

    def tensors(self) -> Stored:
        """Of a safetensors file, fetches the header now, and the rest when data is needed."""
        from graphc_runtime.tensor_files import SAFETENSORS_DTYPES, open_tensors, usable

        if self.cached() or not self.file.lower().endswith(".safetensors"):
            return open_tensors(self.download())
        with self._client() as hub:
            header = hub.parse_safetensors_file_metadata(
                self.repository, self.file, revision=self.revision
            )
        whole = cache(lambda: open_tensors(self.download()))

        def load(key: str, info: TensorInfo) -> Array:
            with raising(SpecError):
                if key not in whole() or usable(whole()[key]).info != info:
                    raise cannot_download(self.address, "it changed while the program was built")
                return usable(whole()[key]).array

        def entry(key: str, dtype: str, shape: Shape) -> Data | Fault:
            if dtype not in SAFETENSORS_DTYPES:
                return unsupported_dtype(f"`{key}`", dtype)
            info = TensorInfo(SAFETENSORS_DTYPES[dtype], shape)
            return Data(info, partial(load, key, info))

        return {
            key: entry(key, tensor.dtype, tensor.shape) for key, tensor in header.tensors.items()
        }

    def cached(self) -> Path | None:
        """Never asks the Hub."""
        with self._client() as hub:
            found = hub.try_to_load_from_cache(self.repository, self.file, revision=self.revision)
        return Path(found) if isinstance(found, str) else None

    @contextmanager
    def _client(self) -> Iterator[ModuleType]:
        try:
            import huggingface_hub
        except ImportError:
            fix = 'it is in the `hub` extra: in a clone of graphc, run `pip install ".[hub]"`'
            raise cannot_download(
                self.address, "`hf://` needs the huggingface_hub package", fix
            ) from None
        try:
            yield huggingface_hub
        except Fault:
            raise
        except Exception as error:
            # The client lets through the errors of whichever HTTP library it is built on.
            reason = next(iter(str(error).splitlines()), type(error).__name__)
            raise cannot_download(self.address, reason) from None
