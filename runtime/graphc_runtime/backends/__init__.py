"""The ways to run an IR. `registry` lists them."""
