"""From runs to figures, intervals and verdicts."""
