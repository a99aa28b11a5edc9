"""The language server behind `graphc lsp`."""
