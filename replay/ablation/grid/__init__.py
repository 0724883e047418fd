"""Making the runs, so that every configuration is treated alike."""
