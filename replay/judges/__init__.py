"""Judges: opinions on the quality of replies, and how far those can be trusted. An opinion is never a cause."""
