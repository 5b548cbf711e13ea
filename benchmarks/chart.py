"""Draw docs/speed.svg from the first table of jobs in docs/figures.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

_DOCS = Path(__file__).resolve().parents[1] / "docs"


def main() -> None:
    table = re.search(r"(?m)^\| Job .*\n(\|.*\n)+", (_DOCS / "figures.md").read_text("utf-8"))[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    jobs = [row[0].replace("`", "") for row in rows]
    ratios = [float(row[2].rstrip("x")) for row in rows]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed"})
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    bars = axes.barh(jobs, ratios, color="#3b6ea5")
    axes.bar_label(bars, fmt="%gx", padding=4)
    axes.axvline(1, color="#888", linewidth=0.8)
    axes.set(xlabel="Times as fast as KenLM, median over the texts", xlim=(0, max(ratios) * 1.12))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(_DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
