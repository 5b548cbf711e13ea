"""Where the `smoothgram` command starts: settings for a short life, and then `cli/`."""

import atexit
import gc
import os
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # more than the imports make, none of which is garbage
_REUSED_BYTES = 30 << 20  # about the most that glibc allows


def run() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads slow the start
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # collecting at exit takes a tenth of a short run
    # Once it has freed a block this large, glibc reuses smaller ones and does not unmap them.
    bytes(_REUSED_BYTES)
    try:
        from smoothgram.cli.main import main
    except KeyboardInterrupt:
        print("smoothgram: interrupted", file=sys.stderr)
        sys.exit(130)
    main()


if __name__ == "__main__":
    run()
