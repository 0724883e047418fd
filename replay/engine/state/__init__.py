"""What a call does, or depends on, besides its arguments and its reply."""
