"""The offers of a completion, in as few words as the editor allows."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from lsprotocol import types

from graphc.tools.lsp.client import Client
from graphc.tools.lsp.completion.candidates import Offer, complete
from graphc.tools.lsp.wording import markdown
from graphc.tools.lsp.workspace import OpenFile


class Offers:
    """Keeps the latest, for the editor's questions about one of them."""

    def __init__(self) -> None:
        self._latest: Sequence[Offer] = ()

    def listed(
        self, file: OpenFile, client: Client, params: types.CompletionParams
    ) -> types.CompletionList | list[types.CompletionItem]:
        offset = client.positions.offset(file.source, params.position)
        span, self._latest = complete(file.source, offset, file.unsaved)
        replaced = client.positions.range(span)
        items = [
            types.CompletionItem(offer.text, kind=offer.kind, sort_text=f"{rank:06}")
            for rank, offer in enumerate(self._latest)
        ]
        for item, offer in zip(items, self._latest, strict=True):
            _describe(item, offer, leave_out=client.asks_later)
        if client.shares_edit_range:
            defaults = types.CompletionItemDefaults(edit_range=replaced)
            return types.CompletionList(False, items, defaults)
        for item in items:
            item.text_edit = types.TextEdit(replaced, item.label)
        return items

    def with_details(self, item: types.CompletionItem) -> types.CompletionItem:
        """An item of an earlier list may stay as it is."""
        rank = int(item.sort_text) if item.sort_text and item.sort_text.isdecimal() else 0
        for offer in self._latest[rank : rank + 1]:
            if offer.text == item.label:
                _describe(item, offer)
        return item


def _describe(item: types.CompletionItem, offer: Offer, leave_out: Collection[str] = ()) -> None:
    if "detail" not in leave_out:
        item.detail = offer.detail() if callable(offer.detail) else offer.detail
    if "documentation" not in leave_out and offer.doc:
        item.documentation = markdown(offer.doc)
