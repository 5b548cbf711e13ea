"""Build corpora in other languages from Debian's translated manuals.

    apt-get install manpages-de manpages-fr manpages-pl manpages-ru
    python benchmarks/manuals.py FOLDER de fr pl ru

It writes LANG/train.txt and LANG/test.txt, a tokenised sentence a line. Every tenth page is held
out. The roff is stripped roughly: running text stays, and tables and examples go.
"""

import argparse
import gzip
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

HELD_OUT = 10

COMMENT = re.compile(r'\\".*')
VERBATIM = re.compile(r"(?ms)^\.(TS|EX|nf|de|ig)\b.*?^\.(TE|EE|fi|\.)\s*$")
FONT_LINE = re.compile(r"(?m)^\.(?:[BI]|[BIR]{2}|SM|SB)[ \t]+(.*)")
BREAK = re.compile(r"(?m)^(?:[.'].*)?\n")
ESCAPE = re.compile(r"\\(?:[f*n]?(?:\(..|\[[^]]*\])|[f*n].|s[-+]?\d+|.)")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=\w)")
TOKEN = re.compile(r"\w+|[^\w\s]+")
PRINTED = {r"\-": "-", r"\e": "\\", r"\(aq": "'", r"\(dq": '"', r"\(em": " - ", r"\(en": "-"}
PRINTED |= dict.fromkeys([r"\ ", r"\~", r"\0"], " ")


def pages(language: str) -> list[Path]:
    """Those of the package alone, so that other installed programs change nothing."""
    listed = subprocess.check_output(["dpkg", "-L", f"manpages-{language}"], text=True)
    paths = [Path(name) for name in sorted(listed.splitlines()) if "/man/" in name]
    return [path for path in paths if path.suffix == ".gz" and not path.is_symlink()]


def sentences(roff: str) -> Iterator[str]:
    text = VERBATIM.sub(".", COMMENT.sub("", roff.replace("\\\n", "")))
    text = FONT_LINE.sub(lambda line: " " + line[1].replace('"', ""), text)
    for paragraph in BREAK.split(text):
        printed = ESCAPE.sub(lambda escape: PRINTED.get(escape[0], ""), paragraph)
        for sentence in SENTENCE_END.split(printed):
            if tokens := TOKEN.findall(sentence):
                yield " ".join(tokens) + "\n"


def build(language: str, folder: Path) -> None:
    parts: dict[str, list[str]] = {"train": [], "test": []}
    for number, page in enumerate(pages(language), 1):
        roff = gzip.decompress(page.read_bytes()).decode()
        parts["train" if number % HELD_OUT else "test"] += sentences(roff)
    (folder / language).mkdir(parents=True, exist_ok=True)
    for part, lines in parts.items():
        path = folder / language / f"{part}.txt"
        path.write_text("".join(lines), "utf-8")
        print(f"{path}: {sum(len(line.split()) for line in lines):,} words")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("languages", nargs="+")
    arguments = parser.parse_args()
    for language in arguments.languages:
        build(language, arguments.folder)
