"""Runs Weir and a peer in paired rounds. A ratio above 1 means that Weir is better."""

import argparse
import json
import math
import os
import pkgutil
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import asdict
from importlib import import_module
from itertools import islice
from pathlib import Path

from tools.comparisons.commands import TOP
from tools.comparisons.model import Comparison, ComparisonError
from tools.comparisons.report import Report, as_text, describe_hardware, summarise
from tools.comparisons.rounds import counted_rounds, timed_rounds

FEWEST_ROUNDS = 3
SECONDS = 30


def find_comparisons() -> dict[str, Comparison]:
    found = {}
    for entry in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if entry.name != "__main__":
            module = import_module(f"tools.comparisons.{entry.name}")
            if hasattr(module, "COMPARISON"):
                found[entry.name] = module.COMPARISON
    return found


def parse_arguments(comparisons: dict[str, Comparison]) -> argparse.Namespace:
    names = "\n".join(f"  {name:11}{one.summary}" for name, one in comparisons.items())
    parser = argparse.ArgumentParser(
        prog="tools/compare",
        description=__doc__,
        epilog=f"names:\n{names}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", metavar="NAME", choices=comparisons, help="one of those below")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--seconds", type=float, metavar="S", help=f"the time for each case's rounds ({SECONDS})"
    )
    length.add_argument("--rounds", type=int, metavar="N", help="exactly so many rounds")
    parser.add_argument(
        "--trace", type=Path, metavar="FILE", help="jobs for placement, or step times for trace"
    )
    parser.add_argument("--main", action="store_true", help="only the first case")
    parser.add_argument(
        "--case", default="", metavar="TEXT", help="only cases with TEXT in the name"
    )
    parser.add_argument("--no-build", action="store_true", help="install and build nothing")
    arguments = parser.parse_args()
    chosen = comparisons[arguments.name]
    if chosen.takes_trace != (arguments.trace is not None):
        parser.error(f"{arguments.name} {'needs' if chosen.takes_trace else 'takes no'} --trace")
    if arguments.trace is not None:
        arguments.trace = os.environ.get("CALLED_FROM", "") / arguments.trace
    if arguments.seconds is not None and not 0 < arguments.seconds < math.inf:
        parser.error("--seconds must be a number above 0")
    if arguments.rounds is not None and arguments.rounds < FEWEST_ROUNDS:
        parser.error(f"--rounds must be at least {FEWEST_ROUNDS}")
    if arguments.rounds is None and arguments.seconds is None:
        arguments.rounds = chosen.seeds
    return arguments


def prepare(comparison: Comparison) -> None:
    packages = [*comparison.packages, *(["iproute2"] if comparison.uses_lab else [])]
    for script, arguments in (("scripts/install", packages), ("build", comparison.targets)):
        command = [str(TOP / "tools" / script), *arguments]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
            raise ComparisonError(f"tools/{script} failed")


def measure(comparison: Comparison, arguments: argparse.Namespace) -> Report:
    # A comparison of the switch must not win without it. Those of ranks' trees ask for them.
    os.environ["WEIR_RANK_TREES"] = "off"
    results = []
    with closing(comparison.cases(*filter(None, [arguments.trace]))) as cases:
        chosen = (case for case in cases if arguments.case in case.name)
        for case in islice(chosen, 1 if arguments.main else None):
            print(f"compare: measuring {case.name}", file=sys.stderr)
            if arguments.rounds:
                rounds = counted_rounds(case, arguments.rounds)
            else:
                rounds = timed_rounds(case, arguments.seconds or SECONDS)
            results.append(summarise(case, rounds))
    if not results:
        raise ComparisonError(f"no case of {arguments.name} has '{arguments.case}' in its name")
    verdicts = [each.meets_target for each in results if each.target is not None]
    return Report(
        name=arguments.name,
        summary=comparison.summary,
        peer=comparison.peer,
        ratio=results[0].ratio,
        interval=results[0].interval,
        target=results[0].target,
        rounds=len(results[0].weir_runs),
        meets_target=all(verdicts) if verdicts else None,
        hardware=describe_hardware(),
        note=comparison.note,
        cases=results,
    )


def main() -> int:
    comparisons = find_comparisons()
    arguments = parse_arguments(comparisons)
    comparison = comparisons[arguments.name]
    # Unwinding stops the pollers and takes down the labs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if comparison.uses_lab and os.geteuid() != 0:
            raise ComparisonError(f"{arguments.name} makes network namespaces, which needs root")
        if not arguments.no_build:
            prepare(comparison)
        report = measure(comparison, arguments)
    except (ComparisonError, OSError) as error:
        print(f"compare: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    print(json.dumps(asdict(report)) if arguments.json else as_text(report))
    return 0


if __name__ == "__main__":
    sys.exit(main())
