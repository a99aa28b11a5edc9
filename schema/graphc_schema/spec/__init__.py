"""The spec: reading it with positions, its pydantic models, and the syntax inside its strings."""
