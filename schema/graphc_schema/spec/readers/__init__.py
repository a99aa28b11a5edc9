"""From a file to plain data, with the place of each value."""
