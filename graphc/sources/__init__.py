"""Where a spec's imports and weights come from."""
