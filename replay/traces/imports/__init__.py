"""Other tools' traces, as runs.

`documents` reads a file as JSON values. A module in `replay.traces.formats` splits those into pieces, which `spool`
groups by trace, and assembles each group into a `Trace` of spans. `call_trees` and `outlines` turn spans into steps,
the same way for every format, and `storage` writes them. `stores` and `label_files` read what holds no traces.
"""
