"""Gives a spec's expressions and types one spacing, by editing its text between their tokens."""

from graphc.tools.formatting.rewriting import format_text

__all__ = ["format_text"]
