"""N-gram language models: count text, smooth the counts, and say how good the model is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from smoothgram.version import __version__ as __version__

if TYPE_CHECKING:
    from smoothgram.model import Model as Model
    from smoothgram.model import load as load
    from smoothgram.runtime.errors import SmoothgramError as SmoothgramError
    from smoothgram.training.pipeline import train as train

# Each is imported on first use, so that the command line's help needs no NumPy.
_HOMES = {
    "Model": "model",
    "load": "model",
    "train": "training.pipeline",
    "SmoothgramError": "runtime.errors",
    "KneserNey": "smoothing.kneser_ney",
    "MLE": "smoothing.mle",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'smoothgram' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"smoothgram.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
