"""Times pyneural beside the other libraries that are installed, or beside an earlier version of itself."""

import argparse
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import machine, regression, report
from bench.case import OURS, PEERS, SUITES, find, installed_peers, select
from bench.race import Race


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help=f"suites ({', '.join(SUITES)}) or cases, as in train/mnist or 'ops/*/large'")
    add("--list", action="store_true", help="print the names of the cases")
    add("--peers", nargs="*", choices=PEERS, metavar="PEER", help=f"only these, or none, of: {', '.join(PEERS)}")
    add("--quick", action="store_true", help="one short round, without torch.compile")
    add("--rounds", type=int, choices=range(1, 100), metavar="N", help="default: 3, or 5 with --against")
    add("--avx2", action="store_true", help="hold pyneural, NumPy, PyTorch and JAX to AVX2")
    add("--json", type=Path, metavar="FILE", help="save the run")
    add("--chart", type=Path, metavar="FILE", help="draw the speedups, as .png or .svg")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--against", metavar="EARLIER", help="fail if slower than a saved run, a git revision or a built checkout")
    instead("--show", nargs="+", type=Path, metavar="FILE", help="report saved runs, and time nothing")
    return parser


def by_suite(names: list[str]) -> Iterator[list[str]]:
    return (list(group) for _, group in itertools.groupby(names, lambda name: name.split("/")[0]))


def measure(names: list[str], race: Race, peers: list[str]) -> report.Run:
    run: report.Run = {"machine": machine.describe(race.only_avx2), "seconds": {}, "flops": {}}
    print(report.heading(run["machine"]), flush=True)
    for suite in by_suite(names):
        run["seconds"] |= race.run(suite, peers)
        run["flops"] |= {
            name: flops() for name in suite if (flops := find(name).flops) and OURS in run["seconds"][name]
        }
        print(f"\n{report.table(run, suite)}", flush=True)
    return run


def show(files: list[Path], names: list[str] | None) -> report.Run:
    run, *others = (json.loads(file.read_text()) for file in files)
    for other in others:
        run["flops"] |= other["flops"]
        for name, rounds in other["seconds"].items():
            run["seconds"][name] = run["seconds"].get(name, {}) | rounds
    run["seconds"] = {name: run["seconds"][name] for name in names or run["seconds"] if name in run["seconds"]}
    print(
        report.heading(run["machine"]), *(report.table(run, suite) for suite in by_suite([*run["seconds"]])), sep="\n\n"
    )
    return run


def compare(names: list[str], race: Race, earlier: str) -> bool:
    """Whether every case that ran earlier still runs, and as fast."""
    path = Path(earlier).absolute()
    if path.is_file():
        saved = json.loads(path.read_text())["seconds"]
        package, results = None, race.run([name for name in names if OURS in saved.get(name, {})], [])
        for name, rounds in results.items():
            rounds["earlier"] = saved[name][OURS]
    else:
        package = path if (path / "pyneural").is_dir() else regression.built(earlier)
        results = {name: rounds for name, rounds in race.run(names, [], package).items() if "earlier" in rounds}
    if not results:
        raise LookupError(f"{earlier} has a time for none of these cases")
    working = {name: rounds for name, rounds in results.items() if OURS in rounds}
    slower = regression.confirm(working, lambda suspects: race.run(suspects, [], package))
    print(report.comparison(working, slower))
    return not slower and len(working) == len(results)


def main(arguments: list[str] | None = None) -> int:
    args = parser().parse_args(arguments)
    names = select(args.cases or SUITES)
    if args.list:
        print(*names, sep="\n")
        return 0
    rounds = args.rounds or (5 if args.against else 1 if args.quick else 3)
    race = Race(rounds, 0.02 if args.quick else 0.1, args.avx2)
    if args.against:
        if args.json or args.chart or args.peers:
            parser().error("--against times pyneural alone, and takes no --json, --chart or --peers")
        return 0 if compare(names, race, args.against) else 1

    peers = [peer for peer in installed_peers() if not (args.quick and peer == "torch.compile")]
    if args.show:
        run = show(args.show, names if args.cases else None)
    else:
        run = measure(names, race, peers if args.peers is None else args.peers)
    if args.json:
        args.json.write_text(json.dumps(run, indent=1))
    if args.chart:
        report.chart(run, args.chart)
    return 0 if all(OURS in rounds for rounds in run["seconds"].values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LookupError as error:
        parser().error(str(error))
