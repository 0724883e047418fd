"""State outside the program that a replay can restore: databases, folders and objects in memory.

A `Resource` is what a user declares. In a run, the `World` gives each one a `Copy`, and keeps the states
that it passes through in the store. A new sort of resource is one file in `replay.capture.resources`.
"""
