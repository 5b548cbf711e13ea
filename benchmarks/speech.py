"""Decode speech with unmodified pyctcdecode, through KenLM's module and through ours.

    python benchmarks/speech.py KENLM_PYTHON OUR_PYTHON [--data FOLDER] [--order 3] [--rounds 3]

Both Pythons need pyctcdecode. The first has the real kenlm; the second has smoothgram and no
kenlm. FOLDER holds train.txt.xz, logits.npz and labels.json. The exit status is 1 if any
transcript differs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "speech"


def decode(data, model):
    """Each setup's seconds and transcripts, through whichever module is named kenlm here."""
    import multiprocessing

    import kenlm
    import numpy as np
    from pyctcdecode import BeamSearchDecoderCTC, build_ctcdecoder

    with np.load(data / "logits.npz") as archive:
        logits = [archive[name].astype(np.float32) for name in sorted(archive)]
    labels = json.loads((data / "labels.json").read_text())
    setups = {}

    def timed(setup, work, *arguments):
        start = time.perf_counter()
        transcripts = list(work(*arguments))
        setups[setup] = {"seconds": time.perf_counter() - start, "transcripts": transcripts}

    decoder = build_ctcdecoder(labels, f"{model}.arpa")
    timed("ARPA", map, decoder.decode, logits)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        timed("ARPA, pool of 2", decoder.decode_batch, pool, logits)
    words = Path(f"{model}.words").read_text("utf-8").split()
    with tempfile.TemporaryDirectory() as saved:
        build_ctcdecoder(labels, f"{model}.bin", unigrams=words).save_to_dir(saved)
        timed("binary, reloaded", map, BeamSearchDecoderCTC.load_from_dir(saved).decode, logits)
    return {"module": kenlm.Model.__module__, "setups": setups}


def prepare(python, data, order, folder):
    def run(*arguments):
        subprocess.run([python, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)

    model = folder / "model"
    run("-m", "smoothgram", "shims", folder / "shims")
    for name in (f"{model}.arpa", f"{model}.bin"):
        run("-m", "smoothgram", "train", data / "train.txt.xz", "-n", order, "-o", name, "-q")
    listing = (
        "import pathlib, smoothgram, sys; words = smoothgram.load(sys.argv[1]).vocabulary; "
        "pathlib.Path(sys.argv[2]).write_text(' '.join(words), 'utf-8')"
    )
    run("-c", listing, f"{model}.bin", f"{model}.words")
    return model


def decode_in(python, module, data, model, shims=None):
    environment = dict(os.environ)
    if shims:
        paths = [str(shims), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    command = [python, __file__, "--decode", data, model]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    result = json.loads(done.stdout)
    if result["module"].partition(".")[0] != module:
        sys.exit(f"{python} took its kenlm from {result['module']}, not from {module}")
    return result["setups"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kenlm_python")
    parser.add_argument("our_python")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--order", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3, help="the fastest is reported")
    given = parser.parse_args()
    theirs, ours = [], []
    with tempfile.TemporaryDirectory() as name:
        model = prepare(given.our_python, given.data, given.order, Path(name))
        for _ in range(given.rounds):
            theirs.append(decode_in(given.kenlm_python, "kenlm", given.data, model))
            shims = Path(name, "shims")
            ours.append(decode_in(given.our_python, "smoothgram", given.data, model, shims))

    print(f"{'':18}{'KenLM':>8}{'ours':>9}  ours/KenLM  same transcripts")
    all_agree = True
    for setup in ours[0]:
        their_time, our_time = (
            min(run[setup]["seconds"] for run in runs) for runs in (theirs, ours)
        )
        columns = zip(*(run[setup]["transcripts"] for run in theirs + ours), strict=True)
        same = [len(set(column)) == 1 for column in columns]
        all_agree &= all(same)
        times = f"{their_time:6.2f} s{our_time:7.2f} s{our_time / their_time:12.2f}"
        print(f"{setup:18}{times}  {sum(same)} of {len(same)}")
    sys.exit(not all_agree)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--decode"]:
        print(json.dumps(decode(Path(sys.argv[2]), sys.argv[3])))
    else:
        main()
