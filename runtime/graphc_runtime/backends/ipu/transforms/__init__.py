"""Rewrites that bring a program within what the device can do."""
