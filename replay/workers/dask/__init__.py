"""Makes runs on a Dask cluster whose workers share no file system with the command.

The command's `pool` takes a `survey` of the program, and sends its `files` and a `parcel` of the store with each
job. The `remote` side makes the run in an ordinary process pool, and sends the parcel back with the run in it.
"""
