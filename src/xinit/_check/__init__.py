"""Checks a model's start, and repairs it, for any framework.

A framework runs its model and hands each call of a layer to a hook. `Recorder` is the hook that
measures, and `Calibrator` the one that rescales. Everything else here works on what they gathered.
"""
