"""`ulimit -v`, which counts the memory that threads and libraries reserve, used or not."""

import sys


def address_space_limit() -> int | None:
    """The bytes allowed, where a limit is set and enforced."""
    if sys.platform == "linux":
        import resource

        if (most := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            return most
    return None


def address_space_left() -> int:
    if (most := address_space_limit()) is None:
        return sys.maxsize
    import psutil

    return most - psutil.Process().memory_info().vms
