"""Records what a constructor does to its tensors, to replay it later on xinit's stream.

The constructor runs on ordinary tensors, since many skip their work on the meta device. But a draw,
and whatever depends on one, is only noted, and memory that nobody touches costs nothing.
"""
