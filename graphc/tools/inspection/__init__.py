"""What `graphc inspect` says of a program."""
