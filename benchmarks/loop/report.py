"""The loop's results as Markdown tables and a plot."""

from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.loop.trials import read_results

Result = dict[str, Any]


def write_report(directory: Path) -> None:
    initial, *results = read_results(directory)
    curves: dict[str, dict[int, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        curves[result["order"]][result["labels"]].append(result)
    print(
        "| Order | Labels | Aspects in them | Lap14 dev | Lap14 test (each seed) | Twitter-17 test "
        "| Actions a post, unaided | With suggestions |\n" + "|---" * 8 + "|"
    )
    before = (f"{initial[name]:.1f}" for name in ("lap14 dev", "lap14 test", "twitter17 test"))
    print(f"| none yet | 0 | 0 | {' | '.join(before)} | | |")
    for order, rounds in curves.items():
        for labels, runs in rounds.items():
            seeds = ", ".join(f"{run['lap14 test']:.1f}" for run in runs)
            aspects, dev, test, unaided, aided = (
                _compute_mean(runs, key)
                for key in ("aspects", "lap14 dev", "lap14 test", "unaided", "aided")
            )
            twitter = (
                f"{_compute_mean(runs, 'twitter17 test'):.1f}"
                if "twitter17 test" in runs[0]
                else ""
            )
            print(
                f"| {order} | {labels} | {aspects:.0f} | {dev:.1f} | {test:.1f} ({seeds}) "
                f"| {twitter} | {unaided:.2f} | {aided:.2f} ({aided / unaided:.0%}) |"
            )
    _plot_curves(curves, directory / "loop.png")


def _compute_mean(runs: list[Result], key: str) -> float:
    return mean(run[key] for run in runs)


def _plot_curves(curves: dict[str, dict[int, list[Result]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 3.8), layout="constrained")
    scores, actions = figure.subplots(1, 2)
    for order, rounds in curves.items():
        labels = list(rounds)
        f1, unaided, aided = (
            [_compute_mean(runs, key) for runs in rounds.values()]
            for key in ("lap14 test", "unaided", "aided")
        )
        (line,) = scores.plot(labels, f1, "o-", label=order)
        actions.plot(labels, aided, "o-", labels, unaided, "o:", color=line.get_color())
    ticks = sorted({labels for rounds in curves.values() for labels in rounds})
    for axes in (scores, actions):
        axes.set(xscale="log", xlabel="Labelled posts")
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    scores.set_title("Pair F1 on Lap14 test")
    scores.legend(frameon=False)
    actions.set(title="Actions a post: with suggestions, and without (dotted)", ylim=(0, None))
    figure.savefig(path, dpi=110)
