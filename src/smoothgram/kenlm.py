"""KenLM's Python module, over our scorer. `smoothgram shims` makes `import kenlm` find it."""

from smoothgram.compat.kenlm.module import (
    ARPALoadComplain,
    Config,
    FullScoreReturn,
    LanguageModel,
    LoadMethod,
    Model,
    State,
)

__all__ = [
    "ARPALoadComplain",
    "Config",
    "FullScoreReturn",
    "LanguageModel",
    "LoadMethod",
    "Model",
    "State",
]
