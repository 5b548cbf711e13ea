"""pyctcdecode's decoder. Batches run on threads, so a `pool` is accepted and never used."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from smoothgram.compat.pyctcdecode.alphabet import Alphabet
from smoothgram.compat.pyctcdecode.constants import (
    DEFAULT_ALPHA,
    DEFAULT_BEAM_WIDTH,
    DEFAULT_BETA,
    DEFAULT_HOTWORD_WEIGHT,
    DEFAULT_MIN_TOKEN_LOGP,
    DEFAULT_PRUNE_BEAMS,
    DEFAULT_PRUNE_LOGP,
    DEFAULT_SCORE_LM_BOUNDARY,
    DEFAULT_UNK_LOGP_OFFSET,
)
from smoothgram.compat.pyctcdecode.language_model import LanguageModel
from smoothgram.decoding.decoder import Decoder
from smoothgram.decoding.transcripts import Transcript
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.extras import require
from smoothgram.runtime.files import FileName

WordFrames = tuple[str, tuple[int, int]]
# The text, its words, the acoustic score and the total. `decode_beams` adds a state, here None.
OutputBeamMPSafe = tuple[str, list[WordFrames], float, float]
OutputBeam = tuple[str, None, list[WordFrames], float, float]

_USUAL_BEAMS = 16


class BeamSearchDecoderCTC:
    _ALPHABET_SERIALIZED_FILENAME = "alphabet.json"
    _LANGUAGE_MODEL_SERIALIZED_DIRECTORY = "language_model"
    _model_key = b"model"

    def __init__(self, alphabet: Alphabet, language_model: LanguageModel | None = None) -> None:
        if not isinstance(language_model, LanguageModel | None):
            raise SmoothgramError(
                "smoothgram's pyctcdecode takes only a LanguageModel; combine models with `mix`"
            )
        self._alphabet, self._language_model = alphabet, language_model
        self._idx2vocab = dict(enumerate(alphabet.labels))
        self.model_container = {self._model_key: language_model}  # transformers sets weights here
        self._decoder = Decoder(alphabet.labels, language_model.model if language_model else None)

    def reset_params(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        unk_score_offset: float | None = None,
        lm_score_boundary: bool | None = None,
    ) -> None:
        if self._language_model:
            self._language_model.reset_params(
                alpha=alpha,
                beta=beta,
                unk_score_offset=unk_score_offset,
                score_boundary=lm_score_boundary,
            )

    def cleanup(self) -> None:
        """Nothing is held outside the decoder, so its model is freed with it."""

    @classmethod
    def clear_class_models(cls) -> None:
        """As `cleanup`."""

    def _configured(
        self,
        beam_width: int,
        beam_prune_logp: float,
        token_min_logp: float,
        hotwords: Iterable[str] | None,
        hotword_weight: float,
        lm_start_state: object = None,
    ) -> Decoder:
        if lm_start_state is not None:
            raise SmoothgramError(
                "smoothgram's pyctcdecode has no lm_start_state; smoothgram.Decoder.stream decodes "
                "a recording in chunks"
            )
        return self._decoder.with_options(
            beam=beam_width,
            threshold=max(-beam_prune_logp, 0),
            label_threshold=max(-token_min_logp, 0),
            hotwords=[word for phrase in hotwords or () for word in phrase.split()],
            hotword_weight=hotword_weight,
            **(self._language_model.decoder_options() if self._language_model else {}),
        )

    def decode(
        self,
        logits: Any,
        beam_width: int = DEFAULT_BEAM_WIDTH,
        beam_prune_logp: float = DEFAULT_PRUNE_LOGP,
        token_min_logp: float = DEFAULT_MIN_TOKEN_LOGP,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = DEFAULT_HOTWORD_WEIGHT,
        lm_start_state: object = None,
    ) -> str:
        search = beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight
        return self._configured(*search, lm_start_state).decode(logits).text

    def decode_batch(
        self,
        pool: object,
        logits_list: Any,
        beam_width: int = DEFAULT_BEAM_WIDTH,
        beam_prune_logp: float = DEFAULT_PRUNE_LOGP,
        token_min_logp: float = DEFAULT_MIN_TOKEN_LOGP,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = DEFAULT_HOTWORD_WEIGHT,
    ) -> list[str]:
        search = beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight
        return [best.text for best in self._configured(*search).decode_batch(logits_list)]

    def decode_beams(
        self,
        logits: Any,
        beam_width: int = DEFAULT_BEAM_WIDTH,
        beam_prune_logp: float = DEFAULT_PRUNE_LOGP,
        token_min_logp: float = DEFAULT_MIN_TOKEN_LOGP,
        prune_history: bool = DEFAULT_PRUNE_BEAMS,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = DEFAULT_HOTWORD_WEIGHT,
        lm_start_state: object = None,
    ) -> list[OutputBeam]:
        search = beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight
        nbest = _most_beams(beam_width, beam_prune_logp)
        best = self._configured(*search, lm_start_state).decode(logits, nbest=nbest)
        return [(beam[0], None, *beam[1:]) for beam in _beams(best)]

    def decode_beams_batch(
        self,
        pool: object,
        logits_list: Any,
        beam_width: int = DEFAULT_BEAM_WIDTH,
        beam_prune_logp: float = DEFAULT_PRUNE_LOGP,
        token_min_logp: float = DEFAULT_MIN_TOKEN_LOGP,
        prune_history: bool = DEFAULT_PRUNE_BEAMS,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = DEFAULT_HOTWORD_WEIGHT,
    ) -> list[list[OutputBeamMPSafe]]:
        search = beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight
        nbest = _most_beams(beam_width, beam_prune_logp)
        return [*map(_beams, self._configured(*search).decode_batch(logits_list, nbest=nbest))]

    def save_to_dir(self, filepath: FileName) -> None:
        Path(filepath).mkdir(parents=True, exist_ok=True)
        if self._language_model:
            folder = Path(filepath, self._LANGUAGE_MODEL_SERIALIZED_DIRECTORY)
            folder.mkdir(exist_ok=True)
            self._language_model.save_to_dir(folder)
        Path(filepath, self._ALPHABET_SERIALIZED_FILENAME).write_text(self._alphabet.dumps())

    @classmethod
    def load_from_dir(
        cls, filepath: FileName, unigram_encoding: str | None = None
    ) -> "BeamSearchDecoderCTC":
        """A folder with only an alphabet is a decoder with no model."""
        file = Path(filepath, cls._ALPHABET_SERIALIZED_FILENAME)
        folder = Path(filepath, cls._LANGUAGE_MODEL_SERIALIZED_DIRECTORY)
        if not file.is_file():
            raise SmoothgramError(f"{filepath} is no decoder's folder: it has no {file.name}")
        alphabet = Alphabet.loads(file.read_text("utf-8"))
        if folder.is_dir():
            return cls(alphabet, LanguageModel.load_from_dir(folder, unigram_encoding))
        if any(other != file for other in Path(filepath).glob("[!._]*")):
            raise SmoothgramError(f"{filepath} has no folder named {folder.name}")
        return cls(alphabet)

    @classmethod
    def load_from_hf_hub(
        cls, model_id: str, cache_dir: str | None = None, **kwargs: Any
    ) -> "BeamSearchDecoderCTC":
        hub = require("huggingface_hub", "subwords", "a decoder from the Hugging Face Hub")
        # transformers passes these on with the download's options, and then applies them itself.
        kwargs = {name: kwargs[name] for name in kwargs.keys() - {*LanguageModel.JSON_ATTRS}}
        return cls.load_from_dir(hub.snapshot_download(model_id, cache_dir=cache_dir, **kwargs))


def _most_beams(beam_width: int, beam_prune_logp: float) -> int:
    """Listing beams costs more than the search, and transformers lists them all to take one.

    pyctcdecode's default pruning leaves about _USUAL_BEAMS, and a wider search more.
    """
    is_wider = beam_prune_logp < DEFAULT_PRUNE_LOGP or beam_width > DEFAULT_BEAM_WIDTH
    return beam_width if is_wider else min(beam_width, _USUAL_BEAMS)


def _beams(best: Transcript) -> list[OutputBeamMPSafe]:
    return [
        (
            one.text,
            [(word.text, (word.start, word.end)) for word in one.words],
            one.acoustic,
            one.score,
        )
        for one in best.alternatives
    ]


def build_ctcdecoder(
    labels: Sequence[str],
    kenlm_model_path: FileName | None = None,
    unigrams: Collection[str] | None = None,
    alpha: float = DEFAULT_ALPHA,
    beta: float = DEFAULT_BETA,
    unk_score_offset: float = DEFAULT_UNK_LOGP_OFFSET,
    lm_score_boundary: bool = DEFAULT_SCORE_LM_BOUNDARY,
) -> BeamSearchDecoderCTC:
    alphabet = Alphabet.build_alphabet(labels)
    if kenlm_model_path is None:
        return BeamSearchDecoderCTC(alphabet)
    weights = alpha, beta, unk_score_offset, lm_score_boundary
    return BeamSearchDecoderCTC(alphabet, LanguageModel(kenlm_model_path, unigrams, *weights))
