"""Draw the measured ratios."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.measure import Result


def draw(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(11, 0.36 * len(results) + 1), layout="constrained")
    axes, rows = figure.subplots(), range(len(results))
    bars = axes.barh(rows, [result.ratio for result in results], color="#3452cc")
    axes.bar_label(bars, [f" {result.ratio:.3g}" for result in results], fontsize=8)
    axes.axvline(1, color="black", linewidth=1, linestyle="--")
    axes.set_yticks(rows, [result.work for result in results], fontsize=8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.1)
    axes.set_xlabel("The time of the first, divided by that of the second")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"savefig.facecolor": "white"}):
        figure.savefig(path, dpi=100, metadata={"Software": None})
