"""From plain data to a file: written anew, or as small edits to the text that it has."""
