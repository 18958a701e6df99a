"""Every private or unstable API of another library that xinit uses, in one file for each library.

When a new release of a library breaks xinit, look here first.
"""
