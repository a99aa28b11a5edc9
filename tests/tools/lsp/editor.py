"""A blocking editor: pygls's client, with `graphc lsp` in a process of its own."""

import asyncio
import re
import sys

from lsprotocol import types
from pygls.lsp.client import LanguageClient

CURSOR = "‸"
PATIENCE = 60
_PARAMS = {
    "hover": types.HoverParams,
    "definition": types.DefinitionParams,
    "completion": types.CompletionParams,
}


def completing(*resolved):
    """An editor that takes one range for all items, and asks for some of their properties later."""
    completion = types.CompletionClientCapabilities(
        completion_list=types.CompletionListCapabilities(item_defaults=["editRange"]),
        completion_item=types.ClientCompletionItemOptions(
            resolve_support=types.ClientCompletionItemResolveOptions(list(resolved))
        ),
    )
    return types.ClientCapabilities(
        text_document=types.TextDocumentClientCapabilities(completion=completion)
    )


def position_at(text, offset, codec="utf-16-le"):
    before = text[:offset].split("\n")
    return types.Position(len(before) - 1, len(before[-1].encode(codec)) // len("a".encode(codec)))


def offset_of(text, position):
    lines = text.split("\n")
    head = lines[position.line].encode("utf-16-le")[: 2 * position.character].decode("utf-16-le")
    return sum(len(line) + 1 for line in lines[: position.line]) + len(head)


def text_in(text, where):
    return text[offset_of(text, where.start) : offset_of(text, where.end)]


def edited(text, edit):
    start, end = offset_of(text, edit.range.start), offset_of(text, edit.range.end)
    return text[:start] + edit.new_text + text[end:]


class Editor:
    def __init__(self, capabilities=None, env=None):
        self.client = LanguageClient("editor", "1")
        self.published = {}
        self.logged = []
        self._loop = asyncio.new_event_loop()
        self._news = asyncio.Event()
        self._versions = {}

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            self.published[params.uri] = params
            self._news.set()

        for method in (types.WINDOW_LOG_MESSAGE, types.WINDOW_SHOW_MESSAGE):
            self.client.feature(method)(lambda params: self.logged.append(params.message))
        self._wait(self.client.start_io(sys.executable, "-m", "graphc", "lsp", "--stdio", env=env))
        self.request(
            "initialize", types.InitializeParams(capabilities or types.ClientCapabilities())
        )
        self.notify("initialized", types.InitializedParams())

    def _wait(self, work):
        return self._loop.run_until_complete(asyncio.wait_for(work, PATIENCE))

    def request(self, method, params):
        async def ask():
            return await self.client.protocol.send_request_async(method, params)

        return self._wait(ask())

    def notify(self, method, params):
        async def tell():
            self.client.protocol.notify(method, params)

        self._wait(tell())

    def quit(self):
        self.request("shutdown", None)
        self.exit()

    def exit(self):
        self.notify("exit", None)
        self._wait(self.client.stop())
        self._loop.close()

    def type(self, path, text):
        """Opens the file with this text, or changes it to that."""
        uri = path.as_uri()
        version = self._versions[uri] = self._versions.get(uri, 0) + 1
        if version == 1:
            item = types.TextDocumentItem(uri, "yaml", version, text)
            self.notify(types.TEXT_DOCUMENT_DID_OPEN, types.DidOpenTextDocumentParams(item))
        else:
            change = types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(version, uri),
                [types.TextDocumentContentChangeWholeDocument(text)],
            )
            self.notify(types.TEXT_DOCUMENT_DID_CHANGE, change)

    def close(self, path):
        del self._versions[path.as_uri()]
        params = types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(path.as_uri()))
        self.notify(types.TEXT_DOCUMENT_DID_CLOSE, params)

    def close_all(self):
        for uri in self._versions:
            params = types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri))
            self.notify(types.TEXT_DOCUMENT_DID_CLOSE, params)
        self._versions.clear()

    def next_diagnostics(self, path, version=None):
        """Waits for a report that has not been looked at, on that version if one is given."""
        uri = path.as_uri()

        async def arrival():
            while uri not in self.published or version not in (None, self.published[uri].version):
                self._news.clear()
                await self._news.wait()
            return list(self.published.pop(uri).diagnostics)

        return self._wait(arrival())

    def reports_within(self, seconds):
        self.published.clear()
        self._wait(asyncio.sleep(seconds))
        return self.published

    def check(self, path, text):
        self.type(path, text)
        return self.next_diagnostics(path, self._versions[path.as_uri()])

    def ask_at(self, method, path, position):
        params = _PARAMS[method](types.TextDocumentIdentifier(path.as_uri()), position)
        return self.request(f"textDocument/{method}", params)

    def ask(self, method, path, marked):
        """Types a text, and asks about the place of its `CURSOR`."""
        self.type(path, marked.replace(CURSOR, ""))
        return self.ask_at(method, path, position_at(marked, marked.index(CURSOR)))

    def hover(self, path, marked):
        """The lines that are shown, without the fences."""
        found = self.ask("hover", path, marked)
        return found and [line for line in found.contents.value.split("\n") if line.strip("`")]

    def complete(self, path, marked):
        found = self.ask("completion", path, marked) or ()
        return [item.label for item in getattr(found, "items", found)]

    def hints(self, path, text, first_line=0):
        """Each hint, after the word that it follows."""
        self.type(path, text)
        shown = types.Range(types.Position(first_line, 0), types.Position(text.count("\n") + 1, 0))
        params = types.InlayHintParams(types.TextDocumentIdentifier(path.as_uri()), shown)
        return [
            (re.search(r"[\w.]*$", text[: offset_of(text, hint.position)][-80:])[0], hint.label)
            for hint in self.request(types.TEXT_DOCUMENT_INLAY_HINT, params) or ()
        ]

    def fixes(self, path, text):
        """The text after each quick fix of the first diagnostic."""
        first = self.check(path, text)[0]
        params = types.CodeActionParams(
            types.TextDocumentIdentifier(path.as_uri()),
            first.range,
            types.CodeActionContext([first]),
        )
        actions = self.request(types.TEXT_DOCUMENT_CODE_ACTION, params)
        return [edited(text, *action.edit.changes[path.as_uri()]) for action in actions]
