"""Training past memory: the same kernels and smoothers, on shards that spill to disk.

A window is a token and the `order` - 1 before it. Windows are partitioned by the last word of
their context, so a shard holds whole contexts, and every longer context that backs off to them.
A context too common for one shard is a heavy hitter: it is counted by streaming, and its windows
are partitioned again by the word before it. The root, the empty context, is treated likewise.

    root -+- shard: contexts that end in "a" to "that"
          +- heavy hitter: "the" -+- shard: contexts that end in "a the" to "in the"
          |                       +- shard: contexts that end in "is the" to "zoo the"
          +- shard: contexts that end in "them" to "zoo"

Each of these is a node. The ranges are really of word ids, not of spellings.

    reading -> partitioning -> node_counts -> estimating (parents before children) -> merging

Each stage is a few steps, and each step a list of tasks that pass files to one another. Threads and
Dask's workers run the same tasks (`steps.py`).
"""
