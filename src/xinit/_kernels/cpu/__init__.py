"""The kernel for host memory, and the threads that run it."""
