"""A program as a function that JAX can compile, differentiate and map."""
