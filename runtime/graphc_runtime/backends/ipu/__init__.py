"""Graphcore's IPU: what it can run, whether a program can fit, and dispatch to PopART."""
