"""The sampler, run on each kind of number: arrays, JAX operations, SIMD vectors and CUDA C."""
