"""Values that exist at build time."""
