"""What users put in their programs, and the hooks that make steps of HTTP requests and frameworks' agents.

The decorators are cheap to import: the rest of the engine is loaded only inside a run. Code here reaches a step in
progress only through its `StepHandle`.
"""
