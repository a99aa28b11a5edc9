"""IR to IR. Each transform is a subclass of the one `Rewriter`."""
