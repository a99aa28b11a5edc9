"""Facts about an IR, each computed in one place. Nothing here changes a program."""
