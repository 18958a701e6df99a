"""A `Recorder` for each library that differentiates. Keras uses all three."""
