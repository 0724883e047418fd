"""Experiments on recorded runs, for `swap`, `batch`, `blame` and `recheck` alike.

A `subject` is a recorded run with two `arms`, and a `comparison` makes trials of them. What those showed is frozen as
`evidence`, on which the `rule` gives a finding or an objection. The `loop` runs more trials for as long as the
objection is one that trials can meet: more pairs, the `rewording` challenge, or an `audit`. `explanations` has the
words for each doubt.
"""
