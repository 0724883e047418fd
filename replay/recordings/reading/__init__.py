"""Reading recorded runs. Nothing here imports or runs the user's code."""
