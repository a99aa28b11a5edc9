"""The workloads in JAX. Each takes the inputs of its spec, and the params that no shape gives."""
