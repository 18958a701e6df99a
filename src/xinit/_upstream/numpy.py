"""Parts of NumPy's binary interface."""

# The address of an array's first element is stored at `id(x) + DATA_OFFSET`, where C's `PyArray_DATA`
# reads it. Asking for `x.ctypes.data` instead takes as long as drawing 4,000 values.
DATA_OFFSET = object.__basicsize__
