#!/usr/bin/env python3
"""Draws our speeds beside the peers' from the file that `microgpt_bench --json` wrote. Needs Matplotlib."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

Rows = dict[str, dict[str, Any]]  # by name

OURS, GREY, LIGHT_GREY = "#2a7f3f", "#6b7683", "#b9c0c8"
PEERS = {"llama.cpp": GREY, "torch.compile + graph": LIGHT_GREY}
MODELS = {
    "gpt2.persistent": "GPT-2 124M",
    "smollm2.persistent": "SmolLM2 135M",
    "gemma3.persistent": "Gemma 3 270M",
    "qwen3.persistent": "Qwen3 0.6B",
    "llama1b.persistent": "Llama 3.2 1B",
}
DRIVERS = {
    "micro.naive": "a launch for each operation",
    "micro.graph": "those launches as a graph",
    "micro.persistent_warp": "the same calls in one launch",
    "micro.persistent": "one launch, tuned",
}


def draw_models(axes: Axes, rows: Rows) -> None:
    """A peer that was not measured, or failed, has no bar."""
    height = 0.28
    rates = [{"microgpt_cuda": rows[name]["value"]} | rows[name].get("peers", {}) for name in MODELS]
    for place, (engine, colour) in enumerate(({"microgpt_cuda": OURS} | PEERS).items()):
        bars = {
            model + (place - 1) * height: each[engine]
            for model, each in enumerate(rates)
            if isinstance(each.get(engine), int | float)
        }
        drawn = axes.barh(list(bars), list(bars.values()), height, color=colour, label=engine)
        axes.bar_label(drawn, [f"{rate:,.0f}" for rate in bars.values()], padding=4, fontsize=8)
    axes.set_yticks(range(len(MODELS)), list(MODELS.values()))
    axes.set_xlabel("tokens a second")
    axes.legend(loc="lower right", frameon=False)


def draw_drivers(axes: Axes, rows: Rows) -> None:
    rates = [rows[name]["value"] for name in DRIVERS]
    colours = [OURS if "persistent" in name else GREY for name in DRIVERS]
    drawn = axes.barh(list(DRIVERS.values()), [rate / 1e6 for rate in rates], color=colours)
    axes.bar_label(drawn, [f"{rate:,.0f} ({rate / rates[0]:.0f}x)" for rate in rates], padding=4, fontsize=8)
    axes.set_xlabel("million tokens a second")


def draw(results: Path, picture: Path) -> None:
    report = json.loads(results.read_text())
    rows = {row["name"]: row for row in report["rows"]}
    if missing := [name for name in MODELS | DRIVERS if name not in rows]:
        raise ValueError(f"{results} lacks {', '.join(missing)}; run microgpt_bench on a GPU, with no filter")

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "microgpt"})
    figure, (upper, lower) = plt.subplots(2, figsize=(9, 6), height_ratios=(5, 2), layout="constrained")
    draw_models(upper, rows)
    draw_drivers(lower, rows)
    for axes, title in ((upper, "16-bit models"), (lower, "microGPT")):
        axes.set_title(f"{title}: one stream on {report['gpu']}", loc="left")
        axes.margins(x=0.2)
        axes.invert_yaxis()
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
