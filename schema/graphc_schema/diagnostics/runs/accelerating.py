"""G20: the back end `jax`, and the functions of `to_jax`."""

from collections.abc import Sequence

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import listing, shorten

_ENABLE_X64 = 'set `jax.config.update("jax_enable_x64", True)`, or `cast` it in the spec'


@problem("G2001")
def device_unusable(name: str, reason: str, others: Sequence[str]) -> Words:
    return Words(
        f"JAX cannot run on `{shorten(name)}`: {reason}",
        help=f"it has {listing(others)}; another kind needs its plug-in for JAX"
        if others
        else None,
    )


@problem("G2002")
def output_of_found_size(label: str, found: object) -> Words:
    return Words(
        f"the output `{label}` is {found}, and a function of JAX cannot give a length that data "
        "decides",
        help='give it a fixed shape, as with `where`, or run the program in `session("jax")`',
    )


@problem("G2003")
def needs_x64(name: str) -> Words:
    return Words(f"`{name}` is f64, which JAX is set to narrow to 32 bits", help=_ENABLE_X64)


@problem("G2004")
def result_too_wide(name: str) -> Words:
    return Words(f"`{name}` does not fit the 32 bits that JAX is set to give it", help=_ENABLE_X64)


@problem("G2005")
def room_outgrown(size: str, room: int) -> Words:
    return Words(
        f"`{shorten(size)}` has grown past the {room:,} that the function has room for",
        help="give `to_jax` a larger `room`",
    )
