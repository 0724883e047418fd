"""Following a recording: `matching` finds a call's counterpart, `rules` decide, and `pacing` says when it may end."""
