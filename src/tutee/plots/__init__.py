"""Datasets in, figures out, one module per family.

A function that draws one panel takes Matplotlib axes as ``ax`` (by default the current ones)
and returns them. Nothing here changes Matplotlib's settings.
"""
