"""Runs programs on the devices of JAX, and makes JAX functions of them."""
