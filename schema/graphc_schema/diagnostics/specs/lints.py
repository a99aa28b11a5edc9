"""G09: warnings about specs that build, but probably do not say what was meant."""

from graphc_schema.diagnostics.problem import Words, problem


@problem("G0901", "warning")
def unused(kind: str, name: str) -> Words:
    return Words(
        f"{kind} `{name}` is never used", help="remove it, or start its name with `_` to keep it"
    )


@problem("G0902", "warning")
def constant_condition(key: str) -> Words:
    return Words(
        f"this `{key}` can never change: it reads nothing that differs from trip to trip",
        help="let it read the index, or a carry that `next` changes",
    )
