"""Draw docs/speed.svg from the first table of jobs in docs/figures.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

_DOCS = Path(__file__).resolve().parents[1] / "docs"


def main() -> None:
    table = re.search(r"(?m)^\| Job .*\n(\|.*\n)+", (_DOCS / "figures.md").read_text("utf-8"))[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    jobs = [row[0].replace("`", "") for row in rows]
    ratios, goals = ([float(row[at].rstrip("x")) for row in rows] for at in (4, 5))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed"})
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    axes.barh(jobs, ratios, color="#3b6ea5", label="measured")
    axes.scatter(goals, jobs, marker="|", s=260, color="#d1603d", label="goal", zorder=3)
    for at, (ratio, goal) in enumerate(zip(ratios, goals, strict=True)):
        axes.text(max(ratio, goal) + 0.3, at, f"{ratio:g}x", va="center")
    axes.axvline(1, color="#888", linewidth=0.8)
    axes.set(xlabel="Times as fast as KenLM", xlim=(0, max(*ratios, *goals) * 1.12))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False, markerscale=0.7)
    figure.savefig(_DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
