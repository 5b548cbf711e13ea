"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from smoothgram.runtime.errors import SmoothgramError


def require(module: str, extra: str, feature: str) -> Any:
    """Import a module, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError:
        raise SmoothgramError(
            f"{feature} needs {module.partition('.')[0]}; install smoothgram with its "
            f'"{extra}" extra, as in: pip install ".[{extra}]"'
        ) from None
