"""The `compile` command."""

import os
import sys
from contextlib import ExitStack

import click

from smoothgram.cli import options
from smoothgram.runtime.errors import SmoothgramError

_MOST_PROCESSES = 8  # the tour has no more stops than this, and each process holds a compiler


@click.command("compile")
@click.option(
    "--cpu",
    metavar="LEVEL",
    help="Compile for any processor of this level: x86-64-v2, x86-64-v3, x86-64-v4 or generic.  "
    "[default: this processor's model]",
)
@options.running
def compile_kernels(cpu: str | None, threads: int | None) -> None:
    """Compile every feature now, so that no later run has to.

    The code goes to your cache folder, or under NUMBA_CACHE_DIR. Set that in an image or on a
    cluster, where other users will run it.
    """
    from smoothgram.jit import cache
    from smoothgram.runtime.messages import notice

    folder = cache.folders().writable
    if folder is None:
        raise SmoothgramError("no cache can be written; set NUMBA_CACHE_DIR to a folder that can")
    notice(f"compiling into {folder}; this takes a few minutes the first time")
    kernels = run_tour(cpu, threads)
    if not all(map(cache.read, kernels)):
        raise SmoothgramError(f"cannot write to {folder}; free some space, or set NUMBA_CACHE_DIR")
    click.echo(f"{len(kernels)} kernels for {cpu or 'this processor'} are in {folder}")


def run_tour(cpu: str | None, threads: int | None) -> dict[str, str]:
    """Run `tour.py` in several processes. Returns the name of the kernel in each cache file."""
    import json
    import subprocess
    import tempfile

    from smoothgram.jit import processors
    from smoothgram.runtime.threads import thread_count

    if cpu is not None and cpu not in (levels := processors.supported_levels()):
        raise SmoothgramError(f"--cpu must be a level that this machine runs: {', '.join(levels)}")
    environment = os.environ | (processors.environment_for(cpu) if cpu else {})
    kernels: dict[str, str] = {}
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="smoothgram-"))
        command = [sys.executable, "-P", "-m", "smoothgram.cli.tour", folder]
        workers = []
        for _ in range(min(thread_count(threads), _MOST_PROCESSES)):
            errors = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            worker = subprocess.Popen(
                command, env=environment, stdout=subprocess.PIPE, stderr=errors
            )
            stack.callback(stack.enter_context(worker).kill)
            workers.append((worker, errors))
        for worker, errors in workers:
            report = worker.communicate()[0]
            if worker.returncode:
                errors.seek(0)
                cause = errors.read().strip().rpartition("\n")[2] if worker.returncode > 0 else ""
                raise SmoothgramError(
                    f"compiling failed: {cause or 'a process was killed; try --threads 1'}"
                )
            kernels |= json.loads(report)
    return kernels


COMMANDS = [compile_kernels]
