"""Other tools' traces coming in, and our own files going out."""
