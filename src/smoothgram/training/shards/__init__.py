"""Training past memory: the same kernels and smoothers, on shards that spill to disk.

A window is a token and those before it. Windows are dealt out by the end of their context, so a
shard holds whole contexts, and with them every longer context that backs off to them. A context
too common for one shard is a hub: it is counted by streaming, and its windows are dealt out by
the word before it. The empty context is the first hub.

    partitioning -> counting -> estimating (hubs before the shards under them) -> merging
"""
