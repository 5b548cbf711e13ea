"""The kernel compiler, its cache of machine code, and calls to CPython."""
