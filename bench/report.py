"""Tables and charts of a run."""

import statistics
from pathlib import Path
from typing import Any

from bench import regression
from bench.case import OURS, PEERS
from bench.race import Rounds

Run = dict[str, Any]  # {"machine": ..., "seconds": {case: {system: [one for each round]}}, "flops": {case: count}}


def speedup(rounds: Rounds) -> tuple[float, str] | None:
    """Over the fastest peer, and that peer."""
    peers = [(min(seconds), system) for system, seconds in rounds.items() if system in PEERS]
    if not peers or OURS not in rounds:
        return None
    seconds, peer = min(peers)
    return seconds / min(rounds[OURS]), peer


def heading(machine: dict[str, Any]) -> str:
    return f"{machine['cpu']}, {machine['threads']} threads, float32 FMA peak {machine['peak'] / 1e9:.0f} GFLOP/s"


def microseconds(seconds: list[float] | None) -> str:
    if not seconds:
        return ""
    best = min(seconds) * 1e6
    return f"{best:,.{2 if best < 10 else 1 if best < 100 else 0}f}"


def markdown(rows: list[list[str]]) -> str:
    """The first row is the header. A column with nothing under its header is left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = []
    for index, column in enumerate(columns):
        width = max(map(len, column))
        cells = [cell.rjust(width) if index else cell.ljust(width) for cell in column]
        padded.append([cells[0], "-" * (width - 1) + (":" if index else "-"), *cells[1:]])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))


def table(run: Run, names: list[str]) -> str:
    systems, ratios = [OURS, *PEERS], []
    rows = [["microseconds", *systems, "speedup", "of peak"]]
    for name in names:
        rounds, flops = run["seconds"][name], run["flops"].get(name)
        ratio = share = ""
        if found := speedup(rounds):
            ratios.append(found[0])
            ratio = f"{'SLOWER ' * (found[0] < 1)}{found[0]:.2f}x"
        if flops:
            share = f"{flops / min(rounds[OURS]) / run['machine']['peak']:.0%}"
        rows.append([name, *(microseconds(rounds.get(system)) for system in systems), ratio, share])
    if not ratios:
        return markdown(rows)
    return (
        f"{markdown(rows)}\n\nSpeedup over the fastest peer: geometric mean {statistics.geometric_mean(ratios):.2f}x, "
        f"worst {min(ratios):.2f}x; slower in {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}."
    )


def comparison(results: dict[str, Rounds], slower: list[str]) -> str:
    rows = [["microseconds", "earlier", "now", "change", "noise", "verdict"]]
    for name, rounds in results.items():
        times = [microseconds(rounds[system]) for system in ("earlier", OURS)]
        change, noise = f"{regression.slowdown(rounds):+.1%}", f"{regression.noise(rounds):.1%}"
        rows.append([name, *times, change, noise, "SLOWER" if name in slower else "ok"])
    return markdown(rows)


def chart(run: Run, path: Path) -> None:
    from matplotlib.figure import Figure

    bars = {name: found for name, rounds in run["seconds"].items() if (found := speedup(rounds))}
    ratios = [ratio for ratio, _ in bars.values()]
    figure = Figure(figsize=(8, 1.3 + 0.27 * len(bars)), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(list(bars), ratios, color=["#2a6fb0" if ratio >= 1 else "#c8553d" for ratio in ratios])
    axes.bar_label(drawn, [f"{ratio:.1f}× {peer}" for ratio, peer in bars.values()], padding=4, fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(x=0.22)
    axes.set(xlabel="pyneural's speed, as a multiple of the fastest peer's", ylim=(len(bars) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(heading(run["machine"]), fontsize=10)
    figure.savefig(path, dpi=130)
