"""Makes runs on Dask workers that share no file system with the command.

The command's `pool` takes a `survey` of the program, and sends its `files` with each job, and part of the store as
one of the `parcels`. The `remote` side makes the run in an ordinary process pool, and sends the parcel back with the
run in it.
"""
