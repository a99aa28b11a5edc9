"""The protocol: which message does what, and when diagnostics are sent."""

from __future__ import annotations

import asyncio
import gc
import traceback
from collections.abc import Callable
from functools import cached_property
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from graphc import __version__
from graphc.tools.lsp import features
from graphc.tools.lsp.client import Client
from graphc.tools.lsp.completion.offers import Offers
from graphc.tools.lsp.workspace import OpenFile, Workspace
from graphc_schema.python_limits import deep_recursion
from graphc_schema.spec.readers.text import identity

# Long enough for the edits that are already in the pipe to arrive, so that only the last is built.
_QUIET_SECONDS = 0.01
_IDLE_SECONDS = 0.1
# A build is full of cycles. They are freed when the server is idle, and amid an answer only if it
# never is: after this many new objects.
_MOST_GARBAGE = 2_000_000
_WATCHED = "**/*.{yaml,yml,json,onnx,npy,npz,safetensors}"

_REQUESTS: list[tuple[str, Callable[[OpenFile, Client, Any], object], object]] = [
    (types.TEXT_DOCUMENT_HOVER, features.hover, None),
    (types.TEXT_DOCUMENT_DEFINITION, features.definition, None),
    (types.TEXT_DOCUMENT_INLAY_HINT, features.inlay_hints, None),
    (types.TEXT_DOCUMENT_FORMATTING, features.formatting, None),
    (
        types.TEXT_DOCUMENT_CODE_ACTION,
        features.quick_fixes,
        types.CodeActionOptions([types.CodeActionKind.QuickFix]),
    ),
]


class Server(LanguageServer):
    def __init__(self) -> None:
        # Every edit is compiled whole, so little would be gained by sending only what changed.
        super().__init__("graphc", __version__, types.TextDocumentSyncKind.Full)
        self._open = Workspace()
        self._timer: asyncio.TimerHandle | None = None
        self._reported: set[str] = set()
        self._on(types.INITIALIZED, self._watch_files)
        self._on(types.TEXT_DOCUMENT_DID_OPEN, self._edited)
        self._on(types.TEXT_DOCUMENT_DID_CHANGE, self._edited)
        self._on(types.TEXT_DOCUMENT_DID_SAVE, self._saved)
        self._on(types.TEXT_DOCUMENT_DID_CLOSE, self._closed)
        self._on(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._changed_on_disk)
        # A report to a closed stream makes pygls report that failure to it, over and over.
        for ending in (types.SHUTDOWN, types.EXIT):
            self._on(ending, lambda params: self._cancel_report())
        for method, answer, options in _REQUESTS:
            self._on(method, self._answering(answer), options)
        offers = Offers()
        completion = types.CompletionOptions([".", "/"], resolve_provider=True)
        self._on(types.TEXT_DOCUMENT_COMPLETION, self._answering(offers.listed), completion)
        self._on(types.COMPLETION_ITEM_RESOLVE, offers.with_details)
        # What has been imported stays for good, so no collection need look at it.
        gc.freeze()
        gc.set_threshold(_MOST_GARBAGE, 0, 0)

    def _on(self, method: str, handle: Callable[[Any], object], options: object = None) -> None:
        # pygls sets attributes on a handler, which a bound method refuses.
        self.feature(method, options)(lambda params: handle(params))

    def _answering(
        self, answer: Callable[[OpenFile, Client, Any], object]
    ) -> Callable[[Any], object]:
        def handle(params: Any) -> object:
            file = self._open.files.get(params.text_document.uri)
            if file is None or not file.is_spec:
                return None
            try:
                with deep_recursion():
                    return answer(file, self._client, params)
            finally:
                self._report_soon()

        return handle

    @cached_property
    def _client(self) -> Client:
        return Client(self.client_capabilities, self.workspace.position_encoding)

    def _watch_files(self, params: types.InitializedParams) -> None:
        if self._client.watches_files:
            method = types.WORKSPACE_DID_CHANGE_WATCHED_FILES
            watch = types.DidChangeWatchedFilesRegistrationOptions(
                [types.FileSystemWatcher(_WATCHED)]
            )
            self.client_register_capability(
                types.RegistrationParams([types.Registration("files", method, watch)])
            )

    def _edited(
        self, params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams
    ) -> None:
        uri = params.text_document.uri
        text = self.workspace.get_text_document(uri).source
        self._open.put(uri, text, params.text_document.version)
        self._report_soon()

    def _saved(self, params: types.DidSaveTextDocumentParams) -> None:
        """Not every editor watches files, and none the Hub's cache."""
        self._open.forget()
        self._report_soon()

    def _closed(self, params: types.DidCloseTextDocumentParams) -> None:
        self._open.close(params.text_document.uri)
        self._publish(params.text_document.uri, None, None)
        self._report_soon()

    def _changed_on_disk(self, params: types.DidChangeWatchedFilesParams) -> None:
        for path in filter(None, (to_fs_path(change.uri) for change in params.changes)):
            self._open.forget(identity(path))
        self._report_soon()

    def _cancel_report(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _report_soon(self) -> None:
        self._cancel_report()
        later = asyncio.get_running_loop().call_later
        if self._open.stale:
            self._timer = later(_QUIET_SECONDS, self._report_next)
        else:
            self._timer = later(_IDLE_SECONDS, gc.collect)

    def _report_next(self) -> None:
        """One file at a time, so that a request or a newer edit need not wait for them all."""
        uri = next(iter(self._open.stale))
        del self._open.stale[uri]
        file = self._open.files[uri]
        try:
            found = features.diagnostics(file, self._client) if file.is_spec else None
        except Exception as error:
            found = [self._internal_error(error)]
        self._publish(uri, found, file.version)
        # An editor asks again by itself only for the hints of the file that was edited.
        if file.is_refreshed and self._client.refreshes_hints:
            self.workspace_inlay_hint_refresh(None)
        self._report_soon()

    def _internal_error(self, error: Exception) -> types.Diagnostic:
        log = "".join(traceback.format_exception(error))
        self.window_log_message(types.LogMessageParams(types.MessageType.Error, log))
        start = types.Position(0, 0)
        message = f"graphc itself failed on this text; the server's log has the details: {error!r}"
        return types.Diagnostic(types.Range(start, start), message, source="graphc")

    def _publish(self, uri: str, found: list[types.Diagnostic] | None, version: int | None) -> None:
        """None is for a file that is closed or no spec. It is mentioned only to clear it."""
        if found is not None:
            self._reported.add(uri)
        elif uri in self._reported:
            self._reported.remove(uri)
        else:
            return
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, found or [], version)
        )
