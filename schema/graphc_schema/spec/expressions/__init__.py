"""The syntax inside a spec's strings: expressions and types."""
