"""Datasets in, figures out. `committee`, `plasticity` and `sweeps` offer the panels.

A function that draws one panel takes Matplotlib axes as ``ax`` (by default the current ones)
and returns them. Nothing here changes Matplotlib's settings.
"""
