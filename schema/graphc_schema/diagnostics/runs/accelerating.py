"""G20: the back end `jax`, and the functions of `to_jax`."""

from collections.abc import Sequence

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import listing, shorten


@problem("G2001")
def device_unusable(name: str, reason: str, others: Sequence[str]) -> Words:
    return Words(
        f"JAX cannot run on `{shorten(name)}`: {reason}",
        help=f"it has {listing(others)}; another kind needs its plug-in for JAX"
        if others
        else None,
    )
