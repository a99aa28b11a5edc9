"""The IR as JSON, and as a `.gcir` file."""
