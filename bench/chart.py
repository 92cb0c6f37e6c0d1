#!/usr/bin/env python3
"""Draws the drivers' speeds from the file that `microgpt_bench --json` wrote. Needs Matplotlib."""

import argparse
import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

BASELINE, PERSISTENT = "#8a94a0", "#2a7f3f"
BARS = [
    ("micro.naive", "naive: a launch for each operation", BASELINE),
    ("micro.graph", "graph: those launches, replayed", BASELINE),
    ("micro.persistent_warp", "persistent, warp: the same calls in one launch", PERSISTENT),
    ("micro.persistent", "persistent, folded: tuned", PERSISTENT),
]


def draw(results: Path, picture: Path) -> None:
    report = json.loads(results.read_text())
    rates = {row["name"]: row["value"] for row in report["rows"]}
    if missing := [name for name, _, _ in BARS if name not in rates]:
        raise ValueError(f"{results} lacks {', '.join(missing)}; run microgpt_bench on a GPU, with no filter")
    names, labels, colours = zip(*reversed(BARS), strict=True)
    millions = [rates[name] / 1e6 for name in names]

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "microgpt"})
    figure, axes = plt.subplots(figsize=(9, 2.6), layout="constrained")
    bars = axes.barh(labels, millions, color=colours)
    gains = [f"{rates[name]:,.0f} ({rates[name] / rates['micro.naive']:.0f}x)" for name in names]
    axes.bar_label(bars, gains, padding=4)
    axes.set_xlim(0, 1.3 * max(millions))
    axes.set_xlabel("million tokens a second, one stream")
    axes.set_title(f"microGPT on {report['gpu']}", loc="left")
    axes.spines["top"].set_visible(False)
    axes.spines["right"].set_visible(False)
    figure.savefig(picture, metadata={"Date": None} if picture.suffix == ".svg" else None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the benchmark's JSON")
    parser.add_argument("picture", type=Path, help="the .svg or .png file to write")
    arguments = parser.parse_args()
    try:
        draw(arguments.results, arguments.picture)
    except (OSError, ValueError) as failure:
        sys.exit(f"chart.py: {failure}")
