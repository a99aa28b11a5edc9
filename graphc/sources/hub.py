"""Files on the Hugging Face Hub, through its client and its cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from graphc.sources.shards import leads_outside
from graphc_runtime.extras import how_to_install
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.files import (
    cannot_download,
    damaged_file,
    system_reason,
    unsupported_dtype,
)
from graphc_schema.ir.tensor import Data
from graphc_schema.types import Array, Shape, TensorInfo

if TYPE_CHECKING:
    from huggingface_hub import HfUri

    from graphc_runtime.files.tensors import Stored

Answer = TypeVar("Answer")

_FORM = "write `hf://[datasets/|spaces/]owner/name[@revision]/file`"
_LOG_IN = "log in with `hf auth login`, or set `HF_TOKEN`"


class HubFile(NamedTuple):
    address: str
    uri: HfUri

    @staticmethod
    def parse(address: str) -> HubFile:
        try:
            from huggingface_hub import parse_hf_uri
            from huggingface_hub.errors import HfUriError
        except ImportError:
            reason = "`hf://` needs a recent huggingface_hub package"
            raise cannot_download(address, reason, how_to_install("hub")) from None
        try:
            uri = parse_hf_uri(address)
        except HfUriError as error:
            fault = cannot_download(address, "the address is malformed", _FORM)
            raise fault.noting(error.msg.strip()) from None
        if not (uri.is_repo and uri.path_in_repo):
            raise cannot_download(address, "it names no file of a repository", _FORM)
        # Both become paths in the cache.
        if leads_outside(uri.path_in_repo) or leads_outside(uri.revision or ""):
            raise cannot_download(address, "it leads out of its repository", _FORM)
        return HubFile(address, uri)

    def beside(self, name: str, copy: Path) -> str:
        """The address of another file in this one's folder. It is of the commit that the cached
        `copy` is from, so the two belong together even if their branch has moved."""
        own = PurePosixPath(self.uri.path_in_repo)
        commit = copy.parents[len(own.parts) - 1].name
        return replace(self.uri, revision=commit, path_in_repo=str(own.parent / name)).to_uri()

    def download(self) -> Path:
        """A file that is in the cache is used as it is, without asking the Hub."""
        from huggingface_hub import hf_hub_download

        return self.cached() or Path(self._ask(hf_hub_download))

    def tensors(self, span: Span | None) -> Stored:
        """Of a safetensors file, fetches the header now, and the rest when data is needed. That
        may be after the build, and a failure is then reported at `span`."""
        from huggingface_hub import HfApi

        from graphc_runtime.files.tensors import SAFETENSORS_DTYPES, open_tensors, usable

        if self.cached() or not self.uri.path_in_repo.lower().endswith(".safetensors"):
            return open_tensors(self.download())
        header = self._ask(HfApi().parse_safetensors_file_metadata)
        whole = cache(lambda: open_tensors(self.download()))

        def load(key: str, info: TensorInfo) -> Array:
            with raising(SpecError, span):
                if key not in whole() or usable(whole()[key]).info != info:
                    raise cannot_download(self.address, "it changed while the program was built")
                return usable(whole()[key]).array

        def entry(key: str, dtype: str, shape: Shape) -> Data | Fault:
            if dtype not in SAFETENSORS_DTYPES:
                return unsupported_dtype(f"`{key}`", dtype)
            info = TensorInfo(SAFETENSORS_DTYPES[dtype], shape)
            return Data(info, partial(load, key, info))

        return {
            key: entry(key, tensor.dtype, tuple(tensor.shape))
            for key, tensor in header.tensors.items()
        }

    def cached(self) -> Path | None:
        """Never asks the Hub."""
        from huggingface_hub import try_to_load_from_cache

        found = self._ask(try_to_load_from_cache)
        return Path(found) if isinstance(found, str) else None

    def _ask(self, function: Callable[..., Answer]) -> Answer:
        uri = self.uri
        try:
            return function(uri.id, uri.path_in_repo, repo_type=uri.type, revision=uri.revision)
        except Exception as error:
            # The client lets through the errors of whichever HTTP library it is built on.
            raise self._explained(error) from None

    def _explained(self, error: BaseException) -> Fault:
        """Never quotes the client, whose messages can hold a token or a signed URL."""
        from huggingface_hub import errors

        repository = f"the {self.uri.type} `{self.uri.id}`"
        revision = f"revision `{self.uri.revision or 'main'}`"
        response = error.response if isinstance(error, errors.HfHubHTTPError) else None
        status = response and response.status_code
        is_anonymous = response is not None and "authorization" not in response.request.headers
        is_hidden = isinstance(error, errors.RepositoryNotFoundError)
        match error:
            case errors.LocalEntryNotFoundError(__cause__=BaseException() as cause):
                return self._explained(cause)
            case errors.SafetensorsParsingError():
                return damaged_file(self.address, ".safetensors", "its header cannot be read")
            case errors.GatedRepoError():
                then = _LOG_IN if is_anonymous else "use a token that may read gated repositories"
                reason = f"{repository} is gated"
                fix = f"ask for access on its page on the Hub, and {then}"
            case _ if is_anonymous and (status == 401 or is_hidden):
                reason = f"{repository} is private, or does not exist"
                fix = f"check its name; if it is private, {_LOG_IN}"
            case _ if is_hidden:
                reason = f"{repository} does not exist, or your token may not read it"
                fix = "check its name, and with `hf auth whoami` who you are logged in as"
            case errors.DisabledRepoError():
                reason, fix = f"the Hub has disabled {repository}", "use another copy of the file"
            case errors.RevisionNotFoundError():
                reason = f"{repository} has no {revision}"
                fix = "name a branch, a tag or a commit, and write a `/` in it as `%2F`"
            case errors.RemoteEntryNotFoundError():
                reason = f"{repository} has no file `{self.uri.path_in_repo}` at {revision}"
                fix = "check the list of files on its page on the Hub"
                if self.uri.path_in_repo.endswith("model.safetensors"):
                    fix += "; for weights in shards, name `model.safetensors.index.json`"
            case errors.HfHubHTTPError() if status in (401, 403):
                reason = f"the Hub refused access, with the status {status}"
                fix = f"your token may have expired, or lack a permission: {_LOG_IN}"
            case errors.HfHubHTTPError() if status == 404:  # a mirror may say no more
                reason, fix = "the Hub has no such repository, revision or file", "check each name"
            case errors.HfHubHTTPError():
                reason, fix = f"the Hub answered with the status {status}", "try again later"
            case errors.OfflineModeIsEnabled():
                reason, fix = "it is not in the cache", "unset `HF_HUB_OFFLINE` to download it"
            case OSError(strerror=str()):
                reason, fix = system_reason(error), "check the cache's folder, which `HF_HOME` sets"
            case _:
                reason = f"the request failed with {type(error).__name__}"
                fix = "check the network, and `HF_ENDPOINT` and `HF_TOKEN` if they are set"
        return cannot_download(self.address, reason, fix)
