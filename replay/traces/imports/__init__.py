"""Other tools' traces, as runs.

`documents` reads a file as JSON values. A module in `formats` splits those into pieces, which `spool` groups
by trace, and assembles each group into a `Trace` of spans. `folding` and `mapping` turn spans into steps, the
same way for every format, and `writing` stores them.
"""
