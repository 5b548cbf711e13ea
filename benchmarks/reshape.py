"""Cut one corpus in other ways: as characters, as subwords, and into short and very long lines.

python benchmarks/reshape.py CORPUS_FOLDER OUTPUT_FOLDER
"""

import sys
from itertools import islice
from pathlib import Path

import sentencepiece

_LINES = {"train": 200_000, "test": 30_000}
_PIECES = 8000


def regrouped(lines: list[str], length: int) -> list[list[str]]:
    words = " ".join(lines).split()
    return [words[at : at + length] for at in range(0, len(words), length)]


def main(source: Path, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    for part, count in _LINES.items():
        with (source / f"{part}.txt").open(encoding="utf-8") as text:
            lines = [line.strip() for line in islice(text, count)]
        if part == "train":
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(lines[::10]),
                model_prefix=output / "pieces",
                vocab_size=_PIECES,
                minloglevel=2,
            )
        pieces = sentencepiece.SentencePieceProcessor(str(output / "pieces.model"))
        shapes = {
            "characters": [list("_".join(line.split())) for line in lines],
            "subwords": pieces.encode(lines, out_type=str),
            "short-lines": regrouped(lines, 3),
            "long-lines": regrouped(lines, 20_000),
        }
        for name, sentences in shapes.items():
            (output / name).mkdir(exist_ok=True)
            shaped = "".join(" ".join(tokens) + "\n" for tokens in sentences)
            (output / name / f"{part}.txt").write_text(shaped, "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
