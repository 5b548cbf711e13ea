"""Build a large corpus in many languages from LibreOffice's translated help, as Debian packs it.

    python -m benchmarks.translations FOLDER

It downloads the packages without installing them, and writes languages/train.txt and test.txt. A
sentence is kept once, since untranslated ones repeat. Every tenth page is held out. The
languages follow one another, and languages/lines.json has the range of each one's lines.
"""

import html
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.manuals import HELD_OUT, SENTENCE_END, TOKEN

LANGUAGES = "ca cs da de el es et eu fi fr gl hu id it ko nl pl pt pt-br ru sl sv tr vi"
PARAGRAPH = re.compile(r"(?s)<p\b[^>]*>(.*?)</p>")
TAG = re.compile(r"<[^>]*>")


def main(folder: Path) -> None:
    parts: dict[str, list[str]] = {"train": [], "test": []}
    seen, ranges = set(), {}
    for language in LANGUAGES.split():
        starts = {part: len(lines) for part, lines in parts.items()}
        with tempfile.TemporaryDirectory() as work:
            package = f"libreoffice-help-{language}"
            subprocess.run(["apt-get", "download", "-qq", package], cwd=work, check=True)
            subprocess.run(["dpkg", "-x", *Path(work).glob("*.deb"), work], check=True)
            for number, page in enumerate(sorted(Path(work).glob("**/text/**/*.html")), 1):
                for paragraph in PARAGRAPH.findall(page.read_text("utf-8")):
                    for sentence in SENTENCE_END.split(html.unescape(TAG.sub("", paragraph))):
                        line = " ".join(TOKEN.findall(sentence))
                        if line and line not in seen:
                            seen.add(line)
                            parts["train" if number % HELD_OUT else "test"].append(line + "\n")
        ranges[language] = {part: (starts[part], len(lines)) for part, lines in parts.items()}
    (folder / "languages").mkdir(parents=True, exist_ok=True)
    (folder / "languages" / "lines.json").write_text(json.dumps(ranges))
    for part, lines in parts.items():
        (folder / "languages" / f"{part}.txt").write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
