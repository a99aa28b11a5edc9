"""Built programs, kept on disk between processes."""
