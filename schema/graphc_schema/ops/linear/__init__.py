"""Linear algebra and Fourier transforms. Both work on the last axes, and map over the others."""
