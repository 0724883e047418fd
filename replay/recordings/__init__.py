"""Making, reading and replaying runs, with nothing swapped: `record`, `show`, `verify`, `resume` and their kin."""
