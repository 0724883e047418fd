"""Running a system over a suite of tasks."""
