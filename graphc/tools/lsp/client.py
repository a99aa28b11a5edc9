"""What an editor has said of itself."""

from __future__ import annotations

from typing import Any

from lsprotocol import types

from graphc.tools.lsp.positions import Positions


class Client:
    def __init__(self, capabilities: types.ClientCapabilities, encoding: str | None) -> None:
        def stated(path: str) -> Any:
            found: object = capabilities
            for name in path.split("."):
                found = getattr(found, name, None)
            return found

        self.positions = Positions(encoding or types.PositionEncodingKind.Utf16)
        self.watches_files = bool(stated("workspace.did_change_watched_files.dynamic_registration"))
        self.refreshes_hints = bool(stated("workspace.inlay_hint.refresh_support"))
        defaults = stated("text_document.completion.completion_list.item_defaults")
        self.shares_edit_range = "editRange" in (defaults or ())
        """Whether one range can serve all the items of a completion."""
        lazy = stated("text_document.completion.completion_item.resolve_support.properties")
        self.asks_later = frozenset(lazy or ())
        """The properties that it asks for when it shows an item of a completion."""
