"""Records one run, and replays one against a recording.

A `Session` is the run, and its `Journal` writes it. Each call becomes an `OpenStep` in `calling`, which asks
`following` whether to reuse, enter or run it, and `watching` what else it changed or could see.
"""
