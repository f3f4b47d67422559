"""Draw each measured ratio beside its target."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.measure import Result


def draw(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(11, 0.36 * len(results) + 1), layout="constrained")
    axes, rows = figure.subplots(), range(len(results))
    shares = [result.ratio / result.most for result in results]
    bars = axes.barh(rows, shares, color=["#3452cc" if s <= 1 else "#b3232b" for s in shares])
    axes.bar_label(bars, [f" {one.ratio:.3g} of {one.most:g}" for one in results], fontsize=8)
    axes.axvline(1, color="black", linewidth=1, linestyle="--")
    axes.set_yticks(rows, [result.work for result in results], fontsize=8)
    axes.set_xlim(0, max(1, *shares) * 1.25)
    axes.set_xlabel("Measured ratio, as a share of the most allowed")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"savefig.facecolor": "white"}):
        figure.savefig(path, dpi=100, metadata={"Software": None})
