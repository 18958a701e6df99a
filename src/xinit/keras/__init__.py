"""xinit's initializers for Keras 3."""

from xinit.keras._initializer import Initializer

__all__ = ["Initializer"]
