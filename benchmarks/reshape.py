"""Cut one corpus in other ways: as characters, as subwords, and into short and very long lines.

python benchmarks/reshape.py CORPUS_FOLDER OUTPUT_FOLDER
"""

import sys
from pathlib import Path

import sentencepiece

_PIECES = 8000
_SHARE_AS_CHARACTERS = 0.6  # of the lines, which makes 64M tokens of `prose`


def regrouped(lines: list[str], length: int) -> list[list[str]]:
    words = " ".join(lines).split()
    return [words[at : at + length] for at in range(0, len(words), length)]


def write(path: Path, sentences: list[list[str]]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(" ".join(tokens) + "\n" for tokens in sentences), "utf-8")


def main(source: Path, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    for name in ("train.txt", "test.txt"):
        lines = (source / name).read_text("utf-8").split("\n")[:-1]
        if name == "train.txt":
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(lines[::50]),
                model_prefix=output / "pieces",
                vocab_size=_PIECES,
                minloglevel=2,
            )
        pieces = sentencepiece.SentencePieceProcessor(str(output / "pieces.model"))
        chosen = (line for at, line in enumerate(lines) if at % 10 < 10 * _SHARE_AS_CHARACTERS)
        spelled = [list("_".join(line.split())) for line in chosen]
        write(output / "characters" / name, spelled)
        write(output / "subwords" / name, pieces.encode(lines, out_type=str))
        write(output / "short-lines" / name, regrouped(lines, 3))
        write(output / "long-lines" / name, regrouped(lines, 20_000))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
