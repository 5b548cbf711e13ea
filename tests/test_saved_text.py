"""Each command that reads text gives one result, however an editor saved that text."""

import json
import shutil
from pathlib import Path

import pytest

import smoothgram

TEXT = "the red fox saw a hen\nthe caf\xe9 is red\na hen saw the fox\n" * 12
NBEST = '{"reference": "caf\xe9", "hypotheses": [{"text": "caf\xe9 hen", "score": -1}]}\n' * 2
FORMS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "no last newline": lambda text: text.rstrip().encode(),
}
NAME = "mes donn\xe9es (1).txt"
# A blank line means nothing to these.
SUMMARIES = [
    "train TEXT -o - --format arpa",
    "train TEXT --vocab TEXT --valid TEXT --smoothing absolute -o - --format arpa",
    "count TEXT -o -",
    "eval m.sgram TEXT",
    "compare m.sgram --test TEXT",
    "compare --train TEXT --test TEXT",
    "mix m.sgram m.sgram --valid TEXT -o - --format arpa",
    "good-turing TEXT",
    "demo TEXT",
    "rescore m.sgram --test TEXT",
]
BY_LINE = [
    "score m.sgram TEXT",
    "score m.sgram TEXT --tokens",
    "filter m.sgram TEXT -o out",
    "query m.sgram",
    "lmplz -o 2 --discount_fallback",
]


@pytest.mark.parametrize("command", SUMMARIES + BY_LINE)
def test_every_form_gives_the_same_result(run, write, command):
    def result(content, *options, fails=None):
        write(NAME, content)
        shutil.rmtree("out", ignore_errors=True)
        arguments = [NAME if own == "TEXT" else own for own in command.split()]
        printed = run(*arguments, *options, stdin=content, fails=fails)
        return printed.raw, [path.read_bytes() for path in Path("out").glob("*.txt")]

    smoothgram.train(TEXT.splitlines(), 2).save("m.sgram")
    text = NBEST if command.startswith("rescore") else TEXT
    expected = result(text.encode())
    assert [name for name, form in FORMS.items() if result(form(text)) != expected] == []
    wide = text.replace("\n", "\r\n").encode("utf-16")
    result(wide, fails="looks like UTF-16")
    if "TEXT" in command:  # KenLM's commands have no --encoding
        assert result(wide, "--encoding", "utf-16") == expected
    if command in SUMMARIES:
        assert result(text.replace("\n", "\n\n \n").encode()) == expected


def test_each_token_of_a_long_line_is_scored_in_its_place(run, write, tiny, tiny_arpa):
    words = ["red", "fox", "caf\xe9"] * 30_000
    write("long.txt", f"<s> {' '.join(words)}\nfox\n")
    printed = run("score", tiny_arpa, "long.txt", "--tokens").out
    long, short = (json.loads(line)["tokens"] for line in printed.splitlines())
    assert [own["token"] for own in long + short] == [*words, "</s>", "fox", "</s>"]
    assert long[3:-1] == long[3:6] * 29_999
    assert sum(own["log10_probability"] for own in short) == pytest.approx(tiny.score("fox"))
