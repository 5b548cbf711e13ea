"""Keep compiled kernels on disk, and load them into this process.

A file is named by all that went into it, so it is never stale, and any number of versions,
environments and machines can share the folder.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from smoothgram.runtime.address_space import address_space_left
from smoothgram.runtime.files import replacing
from smoothgram.runtime.forks import no_fork
from smoothgram.runtime.messages import notice

_DIGEST_BYTES = 16
_ADDRESSES_TO_IMPORT, _ADDRESSES_TO_COMPILE = 250 << 20, 64 << 20  # bytes, for Numba
_addresses: dict[str, int] = {}


def load(description: str, build: Callable[[str], bytes]) -> int:
    """The address of the described function. `build(symbol)` gives its object code if needed."""
    with no_fork:
        symbol = "kernel_" + xxhash.xxh3_128_hexdigest((_platform() + description).encode())
        if symbol not in _addresses:
            folder = cache_folder()
            code = _read(folder / symbol) if folder else None
            if code is None:
                _check_room_to_compile()
                _announce_compiling()
                code = build(symbol)
                if folder:
                    _write(folder / symbol, code)
            _addresses[symbol] = _link(code, symbol)
        return _addresses[symbol]


def cache_folder() -> Path | None:
    """None for a user who has no home, as in some containers."""
    if folder := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(folder, "smoothgram")
    from platformdirs import user_cache_path

    try:
        return user_cache_path("smoothgram")
    except RuntimeError:
        return None


def checks_bounds() -> bool:
    return os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")


def target_machine() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(
        cpu=binding.get_host_cpu_name(),
        features=binding.get_host_cpu_features().flatten(),
        opt=3,
        reloc="static" if target.name.startswith("x86") else "default",
        codemodel="jitdefault",
        jit=True,
    )


@cache
def _platform() -> str:
    import llvmlite
    from llvmlite import binding

    sources = [Path(__file__).with_name(f"{name}.py") for name in ("compiler", "codegen")]
    return repr(
        [
            llvmlite.__version__,
            sys.implementation.cache_tag,
            binding.get_process_triple(),
            binding.get_host_cpu_name(),
            binding.get_host_cpu_features().flatten(),
            checks_bounds(),
            [xxhash.xxh3_128_hexdigest(source.read_bytes()) for source in sources],
        ]
    )


@cache
def _engine() -> Any:
    from llvmlite import binding

    return binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())


def _link(code: bytes, symbol: str) -> int:
    from llvmlite import binding

    _engine().add_object_file(binding.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return _engine().get_function_address(symbol)


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    code = stored[_DIGEST_BYTES:]
    return code if xxhash.xxh3_128_digest(code) == stored[:_DIGEST_BYTES] else None


def _write(path: Path, code: bytes) -> None:
    with suppress(OSError):  # the kernel runs all the same
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(xxhash.xxh3_128_digest(code) + code)


def _check_room_to_compile() -> None:
    """The compiler's libraries abort, or spin for ever, when they cannot reserve memory."""
    needed = _ADDRESSES_TO_COMPILE + (0 if "numba" in sys.modules else _ADDRESSES_TO_IMPORT)
    if address_space_left() < needed:
        raise MemoryError("`ulimit -v` leaves too little room to compile a kernel")


@cache
def _announce_compiling() -> None:
    folder = cache_folder()
    if folder:
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder and os.access(folder, os.W_OK):
        notice("compiling for this machine: some seconds, on the first use of a feature only")
    else:
        notice(
            f"compiling for this machine, as every run will while {folder or 'a cache'} cannot be "
            "written; set NUMBA_CACHE_DIR to a folder that can"
        )
