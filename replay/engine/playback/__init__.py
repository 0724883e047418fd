"""Following a recording: the `matcher` finds a call's counterpart, `rules` decide, and the `pacer` times its end."""
