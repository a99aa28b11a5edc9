"""Phrases that many messages share."""

import bisect
from collections.abc import Iterable, Sequence

from graphc_schema.diagnostics.fixes import Advice, Fix

_MOST_LISTED = 8
_MOST_COMPARED = 2000


def nearest(word: str, candidates: Iterable[str], most: int = 1) -> list[str]:
    """The candidates that `word` may be a slip for, best first."""
    import difflib

    folded = word.lower()[:100]
    pool = sorted(set(candidates) - {word})
    if len(pool) > _MOST_COMPARED:
        middle = bisect.bisect(pool, word)
        pool = pool[max(0, middle - _MOST_COMPARED // 2) :][:_MOST_COMPARED]
    matcher = difflib.SequenceMatcher(b=folded)
    scored = []
    for candidate in pool:
        matcher.set_seq1(candidate.lower()[:100])
        overlap = matcher.quick_ratio()
        if overlap >= 0.6:
            # The same letters in another order are nearly always a slip.
            score = max(matcher.ratio(), 0.9 if overlap == 1 else 0)
            if score >= 0.6:
                scored.append((-score, candidate))
    return [candidate for _, candidate in sorted(scored)[:most]]


def did_you_mean(word: str, candidates: Iterable[str], most: int = 1) -> str | None:
    close = nearest(word, candidates, most)
    return suggest(close) if close else None


def suggest(words: Sequence[str], lead: str = "") -> Advice:
    fixes = (Fix(f"Change to `{shorten(word)}`", word, respells=True) for word in words)
    return Advice(f"did you mean {lead}{listing(words, 'or')}?").fixed_by(fixes)


def quote_it(quoted: str) -> Advice:
    return Advice(f"quote it: {quoted}").fixed_by([Fix("Quote the value", quoted)])


def suggest_or_list(word: str, candidates: Iterable[str], noun: str, most: int = 1) -> str:
    """The nearest candidates, or what there is to choose from when none is near."""
    choices = list(candidates)
    if not choices:
        return f"there are no {noun}"
    return did_you_mean(word, choices, most) or f"the {noun} are {listing(choices)}"


def listing(words: Iterable[object], conjunction: str = "and") -> str:
    quoted = [f"`{shorten(str(word))}`" for word in words]
    if len(quoted) > _MOST_LISTED + 1:
        return f"{', '.join(quoted[:_MOST_LISTED])} and {len(quoted) - _MOST_LISTED} more"
    if len(quoted) < 2:
        return quoted[0] if quoted else "none"
    return f"{', '.join(quoted[:-1])} {conjunction} {quoted[-1]}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shorten(text: str, width: int = 80) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def first_lines(text: str, most: int, width: int) -> tuple[str, ...]:
    """Of another program's output, as notes."""
    lines = [shorten(line.rstrip(), width) for line in text.splitlines() if line.strip()]
    if len(lines) > most:
        lines[most:] = [f"and {counted(len(lines) - most, 'more line')}"]
    return tuple(lines)


def byte_size(count: int) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << power:
            return f"{min(count, 1 << 200) / (1 << power):.4g} {unit}"
    return counted(count, "byte")
