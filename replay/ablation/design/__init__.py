"""What is settled before anything is spent."""
