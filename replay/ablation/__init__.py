"""Does this agent earn its place? Experiments over a suite of tasks.

A command (`ablate`, `compare`, `shapley`, `power`) says which configurations it wants measured, and words the answer.
A `study` takes it through the stages that all have in common: its `design`, the `grid` of runs, and their `scores`.
`results` are what is returned and stored. `check` tests the check that they all rely on.
"""
