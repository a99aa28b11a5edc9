"""Reads numbers from text that is known to spell one."""

import math
import sys

from graphc_schema.diagnostics.specs.limits import MAX_WEAK_BITS, integer_too_large
from graphc_schema.diagnostics.specs.typing_rules import does_not_fit


def read_integer_text(digits: str, base: int = 10) -> int:
    # Python takes quadratic time over a long run of digits, or refuses it.
    if len(digits) > 4 * MAX_WEAK_BITS or (value := int(digits, base)).bit_length() > MAX_WEAK_BITS:
        raise integer_too_large()
    return value


def read_float_text(text: str) -> float:
    if math.isinf(value := float(text)):
        raise does_not_fit(text, "f64", f"magnitudes up to {sys.float_info.max:.6g}")
    return value
