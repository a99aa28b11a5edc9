"""G01: a file is not well-formed YAML or JSON, or does not have the form of a spec."""

import unicodedata
from collections.abc import Sequence

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import listing, quote_it, shorten, suggest_or_list


@problem("G0101")
def malformed_document(language: str, reason: str, fix: str | None = None) -> Words:
    return Words(f"this is not valid {language}: {reason}", help=fix)


@problem("G0102")
def empty_document() -> Words:
    return Words("the file is empty", help="a spec starts with `graphc: 1`")


@problem("G0103")
def duplicate_key(key: str, first: Span, second: Span) -> Words:
    return Words(
        f"the key `{key}` is given twice, on lines {first.line} and {second.line}",
        notes=(f"first given at {first}",),
    )


@problem("G0104")
def second_document() -> Words:
    return Words(
        "a second document starts here",
        help="a file holds one spec; remove what follows, or split the file",
    )


@problem("G0105")
def yaml_tag(tag: str) -> Words:
    return Words(
        f"YAML reads `{tag}` as a tag, and a spec has no tags",
        help="remove the tag" if tag.startswith("!!") else "to negate a condition, write `not x`",
    )


@problem("G0106")
def needs_quotes(cause: str, quoted: str) -> Words:
    return Words(f"YAML does not read this as one value: {cause}", help=quote_it(quoted))


@problem("G0107")
def not_text(reason: str, fix: str = "save it as UTF-8") -> Words:
    return Words(f"the file is not text: {reason}", help=fix)


def is_stray(char: str) -> bool:
    """Whether a character is one that word processors put in place of plain ASCII."""
    return not char.isascii() and (
        unicodedata.category(char) in ("Zs", "Pi", "Pf", "Pd", "Cf") or char in "\u201e\u2212"
    )


@problem("G0108")
def stray_character(character: str) -> Words:
    name = unicodedata.name(character, "control character").lower()
    if character.isspace():
        fix = "replace it with a plain space"
    elif "quotation" in name:
        name, fix = f"curly quote ({name})", "replace it with a straight quote"
    elif "dash" in name or "minus" in name or "hyphen" in name:
        fix = "replace it with `-`"
    else:
        fix = "remove it"
    return Words(f"a {name}, U+{ord(character):04X}, cannot stand here", help=fix)


@problem("G0109")
def markdown_fence() -> Words:
    return Words("this line is a Markdown code fence", help="remove the lines that start with ```")


@problem("G0110")
def unknown_key(key: str, owner: str, known: Sequence[str]) -> Words:
    return Words(
        f"unknown key `{shorten(key)}` in {owner}", help=suggest_or_list(key, known, "keys")
    )


@problem("G0111")
def missing_key(key: str, owner: str, meaning: str | None) -> Words:
    return Words(
        f"{owner} needs the key `{key}`",
        help=meaning and f"`{key}` is {meaning[0].lower()}{meaning[1:].rstrip('.')}",
    )


@problem("G0112")
def wrong_form(expected: str, found: str, fix: str | None = None) -> Words:
    return Words(f"expected {expected}, found {found}", help=fix)


@problem("G0113")
def unknown_format(found: str) -> Words:
    return Words(
        f"this release reads spec format 1, not {found}",
        help="write `graphc: 1`, or upgrade graphc if the spec is of a newer format",
    )


@problem("G0114")
def wrong_indentation(keys: Sequence[str], owner: str, *, should_be_inside: bool) -> Words:
    subject, pronoun = (
        (f"{listing(keys)} is", "it") if len(keys) == 1 else (f"{listing(keys)} are", "them")
    )
    if should_be_inside:
        return Words(
            f"{subject} level with `{owner}`, which is left empty",
            help=f"indent {pronoun} under `{owner}`",
        )
    return Words(f"{subject} indented under `{owner}`", help=f"line {pronoun} up with `{owner}`")


@problem("G0120")
def bad_expression(reason: str, fix: str | None = None) -> Words:
    return Words(f"cannot read this expression: {reason}", help=fix)


@problem("G0121")
def not_in_language(construct: str, fix: str) -> Words:
    return Words(f"expressions have no {construct}", help=fix)


@problem("G0122")
def bad_type(text: str) -> Words:
    return Words(
        f"`{shorten(text)}` is not a type", help="a type is a dtype and a shape, as in `f32[2, 3]`"
    )
