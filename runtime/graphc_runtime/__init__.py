"""From IR to results: sessions, kernels and back ends. Internal; use `graphc`."""
