"""pyctcdecode's interface and folders, over `Decoder`. `shims` gives it that name."""

from smoothgram.compat.pyctcdecode.alphabet import Alphabet
from smoothgram.compat.pyctcdecode.decoder import BeamSearchDecoderCTC, build_ctcdecoder
from smoothgram.compat.pyctcdecode.language_model import LanguageModel

__all__ = ["Alphabet", "BeamSearchDecoderCTC", "LanguageModel", "build_ctcdecoder"]
