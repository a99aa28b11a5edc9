"""The spec in the making: typed expressions, and how they are printed."""
