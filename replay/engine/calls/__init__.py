"""The life of one call: `steps` opens it, and it ends by `running` or by `reusing`, perhaps with a `substitution`."""
