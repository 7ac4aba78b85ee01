"""One module for each format that an edit can be written back into.

`put(data, field, now, wanted)` changes a file's plain `data`, which states the contract `now`, so that `field` has
its value in `wanted`. It leaves alone a field that the format cannot hold.
"""
