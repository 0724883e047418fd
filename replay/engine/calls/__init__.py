"""The life of one call: `steps` opens it, and it ends `live` or by `reuse`, perhaps with a `substitution`.

`functions` and `streams` drive that for calls that return and calls that yield. Adapters get a `handle`.
"""
