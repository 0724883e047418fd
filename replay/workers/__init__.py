"""Gives each run its own process.

Analyses ask a `Runner` for runs. It hands jobs to a `WorkerPool`, whose `fork_server` forks a `worker` for each. Only
a worker imports the user's code. Analyses of several runs take turns with the runner, `side_by_side`.
"""
