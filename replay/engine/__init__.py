"""Records one run, and replays one against a recording.

A `Session` is the run, and its `Journal` writes it. Each call becomes an `OpenStep` in `calls`, which asks `playback`
whether to reuse, enter or run it, and `state` what else it changed or could see. `world` holds the run's private
copies of resources, and `run_end` grades it.
"""
