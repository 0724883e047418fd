"""Makes steps of a framework's agents and tools. Their model calls are captured by `capture.http`.

A framework is one file with a context manager `capturing(steps)`, and one line in `instrument.FRAMEWORKS`.
"""
