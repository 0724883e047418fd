"""`replay demo`: the project in `project/`, and the data that it answers questions about."""
