"""Did this reply cause this failure?

`targets` chooses the step and `substitutes` what replaces its reply. A `Subject` is the run, verified and
ready for trials; `procedure` runs them; `verdicts` says what they show.
"""
