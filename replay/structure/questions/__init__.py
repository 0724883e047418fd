"""One file for each command, with its parts beside it."""
