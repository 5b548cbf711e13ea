"""Which processor a kernel is compiled for: this very model, or a portable level."""

import os
from functools import cache
from typing import NamedTuple

import xxhash

from smoothgram.jit import linker

# The features that each level of the x86-64 psABI requires, by LLVM's names.
_V2 = {"cx16", "sahf", "popcnt", "sse3", "sse4.1", "sse4.2", "ssse3"}
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
# Fastest first. "generic" is any processor of this architecture, ARM included.
LEVELS = {"x86-64-v4": _V4, "x86-64-v3": _V3, "x86-64-v2": _V2, "generic": set()}

# Numba reads these once, for all its users in a process, and vectorises loops to suit them.
_NUMBA_SETTINGS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")


class Target(NamedTuple):
    cpu: str
    features: str  # as in "+avx2,-avx512f"
    label: str  # ends the names of its files in the cache


def supported_levels() -> list[str]:
    """The portable levels that this processor can run, fastest first."""
    present = {name[1:] for name in linker.host().features.split(",") if name.startswith("+")}
    return [level for level, required in LEVELS.items() if required <= present]


def environment_for(level: str) -> dict[str, str]:
    """The variables under which a new process compiles for this level, and loads no other."""
    return {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": ""}


@cache
def targets() -> list[Target]:
    """Those whose code this process may load, best first. It compiles for the first."""
    triple, cpu, features = linker.host()
    architecture = triple.partition("-")[0]
    portable = [Target(level, "", f"{architecture}.{level}") for level in supported_levels()]
    if chosen := [target for target in portable if target.cpu == os.environ.get("NUMBA_CPU_NAME")]:
        return chosen
    settings = [os.environ.get(name) for name in _NUMBA_SETTINGS]
    model = xxhash.xxh3_64_hexdigest(repr([triple, cpu, features, settings]).encode())
    return [Target(cpu, features, f"{architecture}.{model}"), *portable]
