"""The host kernels. A module's `write` returns one as LLVM IR, and `kernel.py` packs its arguments."""
