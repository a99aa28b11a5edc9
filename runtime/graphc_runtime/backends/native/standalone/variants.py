"""The machines that one file is written for, of which the C preprocessor picks one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple


class Variant(NamedTuple):
    name: str
    vector_bytes: int
    registers: int
    test: str = ""

    @property
    def macro(self) -> str:
        return f"USES_{self.name.upper()}"


PLAIN = Variant("plain", 0, 16)
AVX512 = Variant("avx512", 64, 32, "defined(__AVX512F__)")
AVX2 = Variant("avx2", 32, 16, "defined(__AVX2__)")
VECTOR_VARIANTS = (
    AVX512,
    AVX2,
    Variant("neon", 16, 32, "defined(__AARCH64EL__) && defined(__ARM_NEON)"),
    Variant("sse2", 16, 16, "(defined(__SSE2__) || defined(__wasm_simd128__))"),
)
MAY_HAVE_VECTORS = (
    "!defined(GRAPHC_PLAIN) && \\\n"
    "    (defined(__x86_64__) || defined(__i386__) || defined(__aarch64__) || defined(__wasm__))"
)
"""Unlike a variant's test, this is the same under any flags."""


def selection(variants: Sequence[Variant]) -> str:
    """Defines the macro of one of them. The first is the plain one."""

    def chosen(variant: Variant) -> list[str]:
        return [f"#define {variant.macro}", f"#define VECTOR_BYTES {variant.vector_bytes}"]

    plain, *others = variants
    if not others:
        return "\n".join(chosen(plain))
    lines = [f"#if (defined(__clang__) || __GNUC__ >= 10) && {MAY_HAVE_VECTORS}"]
    for number, variant in enumerate(others):
        lines += [f"#{'el' * bool(number)}if {variant.test}", *chosen(variant)]
    return "\n".join([*lines, "#endif", "#endif", "#ifndef VECTOR_BYTES", *chosen(plain), "#endif"])


def test_for(variants: Collection[Variant]) -> str:
    return " || ".join(f"defined({variant.macro})" for variant in variants)


def by_variant(texts: Mapping[Variant, str]) -> str:
    """Each gets its own text. One that several have is written once."""
    groups = defaultdict(list)
    for variant, text in texts.items():
        groups[text].append(variant)
    if len(groups) < 2:
        return "".join(groups)
    gap = "\n" * (1 + any("\n\n" in text for text in groups))
    parts = (
        f"#{'el' * bool(number)}if {test_for(variants)}{gap}{text}{gap}"
        for number, (text, variants) in enumerate(groups.items())
    )
    return "".join(parts) + "#endif"
