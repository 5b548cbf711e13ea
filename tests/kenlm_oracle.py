"""Ask a module with KenLM's interface everything about a model, so that two can be compared.

Run by a Python that has the real module, it answers for the models that it is given, and reads
the sentences as JSON. With `--renew FOLDER`, where FOLDER holds KenLM's programs, it makes
data/kenlm again from data/golden.txt.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

GOLDEN = Path(__file__).parent / "data" / "kenlm"
KINDS = {
    "probing": "probing",
    "probing-no-words": "-v -p 1.2 probing",
    "rest": "probing",
    "trie": "trie",
    "trie-quantised": "-q 4 -b 3 trie",
    "trie-pointers": "-a 22 trie",
    "trie-both-no-words": "-v -q 5 -b 6 -a 3 trie",
}
SENTENCES = [
    "the ferry leaves the harbour at dawn",
    "the keeper puts out the lamp at dusk the tide comes in",
    "a seal sits on the wall of the caf\xe9",
    "",
    " the\ttide\vgoes\fout\rat\nnoon ",
    "<s> the <unk> comes </s> <s> the ferry </s>",
]


def answers(kenlm, path, sentences):
    model = kenlm.Model(str(path))
    ways = [(bos, eos) for bos in (True, False) for eos in (True, False)]
    states, steps = {}, []
    for sentence in sentences:
        for start in (model.BeginSentenceWrite, model.NullContextWrite):
            state = kenlm.State()
            start(state)
            for word in [*sentence.split(), "</s>"]:
                after, same = kenlm.State(), kenlm.State()
                log10 = model.BaseScore(state, word, after)
                full = model.BaseFullScore(state, word, same)
                assert after == same
                assert log10 == full.log_prob
                number = states.setdefault(after, len(states))  # shows which states are equal
                steps.append([log10, full.ngram_length, full.oov, word in model, number])
                state = after
    return {
        "order": model.order,
        "scores": [model.score(sentence, *way) for sentence in sentences for way in ways],
        "perplexities": [model.perplexity(sentence) for sentence in sentences],
        "tokens": [
            list(token)
            for sentence in sentences
            for way in (ways[0], ways[-1])
            for token in model.full_scores(sentence, *way)
        ],
        "steps": steps,
    }


def build(run, kind, arpa, lower_orders, target):
    """`run` runs build_binary. Rest costs come from the ARPA files of the lower orders."""
    rest = ["-r", " ".join(map(str, lower_orders))] if kind == "rest" else []
    run("-S", "20M", *rest, *KINDS[kind].split(), arpa, target)


def renew(kenlm, programs):
    def run(name, *arguments):
        subprocess.run([programs / name, *map(str, arguments)], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as scratch:
        *lower, arpa = [*(Path(scratch, f"{n}.arpa") for n in (1, 2, 3)), GOLDEN / "pruned.arpa"]
        for order, path in enumerate([*lower, arpa], 1):
            text = ["--text", GOLDEN.parent / "golden.txt", "--arpa", path]
            prune = ["--prune", 0, 0, 1] if path == arpa else []
            run("lmplz", "-o", order, "-S", "50M", "--discount_fallback", *text, *prune)
        for kind in KINDS:
            build(lambda *a: run("build_binary", *a), kind, arpa, lower, GOLDEN / f"{kind}.bin")
    names_by_answer = {}
    for path in [arpa, *sorted(GOLDEN.glob("*.bin"))]:
        answer = json.dumps(answers(kenlm, path, SENTENCES), separators=(",", ":"))
        names_by_answer.setdefault(answer, []).append(path.name)
    lines = [f"[{json.dumps(names)},{answer}]\n" for answer, names in names_by_answer.items()]
    (GOLDEN / "answers.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    import kenlm

    if sys.argv[1] == "--renew":
        renew(kenlm, Path(sys.argv[2]))
    else:
        asked = json.load(sys.stdin)
        print(json.dumps({path: answers(kenlm, path, asked) for path in sys.argv[1:]}))
