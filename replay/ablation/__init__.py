"""Does this agent earn its place? Experiments over a suite of tasks.

A command in `questions` says which configurations it wants measured, and words the answer. A `study` takes it through
the stages that all have in common: `preparing`, `running` and `scoring`. `results` are what is returned and stored.
"""
