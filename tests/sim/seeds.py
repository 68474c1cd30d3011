#!/usr/bin/env python3
"""Runs the mixed scenario over a range of seeds on several processes, and counts what went wrong.

Each finished piece goes into a log. Run again with the same log and the same build, it does only
what is left.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
SIMULATOR = "tests/sim/mixed_test"
PIECE_SEEDS = 1000

# The first that matches counts.
HARMS = {
    "wrong bits": r"has a wrong result|has other bits",
    # A job that stands still ends at its deadline.
    "hangs": r"hangs after|nothing allows that(?s:.*)timed out after",
    "errors in runs that kept all ranks and a tree": r"nothing allows that",
}
OTHER = "other failures"  # Such as a crash, misused memory, or an error that names the wrong cause.


@dataclass
class Piece:
    first: int
    last: int
    failure: str | None  # Of the last seed. The others have passed.
    tally: dict[str, int]


def simulate(program: Path, first: int, last: int) -> Piece:
    """Runs these seeds, up to the first that fails."""
    done = subprocess.run(
        [program],
        # A report of this run would pass for one of the suite's own.
        env={**os.environ, "WEIR_SIM_SEEDS": f"{first}-{last}", "GTEST_OUTPUT": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    tally = {what: int(count) for count, what in re.findall(r"^(\d+)\t(.+)", done.stdout, re.M)}
    if done.returncode == 0 and tally.get("seeds") == last - first + 1:
        return Piece(first, last, None, tally)
    failed = re.search(r"To repeat it: WEIR_SIM_SEEDS=(\d+)", done.stdout)
    if not failed:
        sys.exit(f"seeds {first} to {last} ended with status {done.returncode}:\n{done.stdout}")
    harms = (harm for harm, sign in HARMS.items() if re.search(sign, done.stdout))
    return Piece(first, int(failed[1]), next(harms, OTHER), tally)


def pieces_of(program: Path, first: int, last: int) -> Iterator[Piece]:
    while first <= last:
        piece = simulate(program, first, last)
        yield piece
        first = piece.last + 1


def ranges_left(seeds: range, done: list[Piece]) -> Iterator[range]:
    start = seeds.start
    for first, last in [*sorted((each.first, each.last) for each in done), (seeds.stop, 0)]:
        for at in range(start, first, PIECE_SEEDS):
            yield range(at, min(at + PIECE_SEEDS, first))
        start = max(start, last + 1)


def read_log(log: Path, build: str, seeds: range) -> list[Piece]:
    lines = log.read_text().splitlines() if log.exists() else []
    pieces = [
        Piece(**entry["piece"]) for entry in map(json.loads, lines) if entry["build"] == build
    ]
    return [each for each in pieces if each.first in seeds and each.last in seeds]


def run(program: Path, seeds: range, log: Path, jobs: int) -> list[Piece]:
    build = hashlib.sha256(program.read_bytes()).hexdigest()[:16]

    def run_range(some: range) -> None:
        for piece in pieces_of(program, some[0], some[-1]):
            with log.open("a") as file:
                file.write(json.dumps({"build": build, "piece": asdict(piece)}) + "\n")
            print(f"{piece.first} to {piece.last}: {piece.failure or 'passed'}", file=sys.stderr)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(run_range, list(ranges_left(seeds, read_log(log, build, seeds)))))
    return read_log(log, build, seeds)


def report(pieces: list[Piece]) -> None:
    tally: Counter[str] = Counter()
    for piece in pieces:
        tally.update(piece.tally)
    del tally["seeds"]  # A crash loses its piece's tally.
    for what, count in sorted(tally.items()):
        print(f"{count}\t{what}")
    print(f"\n{sum(each.last - each.first + 1 for each in pieces)}\tseeds")
    for harm in [*HARMS, OTHER]:
        failed = sorted(each.last for each in pieces if each.failure == harm)
        print(f"{len(failed)}\t{harm}" + (f": seeds {failed}" if failed else ""))


def seed_range(text: str) -> range:
    first, last = map(int, text.split("-"))
    if first > last:
        raise ValueError(text)
    return range(first, last + 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=seed_range, metavar="FIRST-LAST")
    parser.add_argument("--build", type=Path, default=TOP / "build", help="with the tests built")
    parser.add_argument("--log", type=Path, help="by default seeds.log in the build's folder")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes at once")
    arguments = parser.parse_args()
    if not (program := arguments.build / SIMULATOR).exists():
        parser.error(f"{program} is missing; run `tools/build --tests {SIMULATOR}`")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")

    log = arguments.log or arguments.build / "seeds.log"
    with tempfile.TemporaryDirectory() as scratch:
        # With a copy, the folder can be built again meanwhile.
        pieces = run(Path(shutil.copy(program, scratch)), arguments.seeds, log, arguments.jobs)
    report(pieces)
    return 1 if any(each.failure for each in pieces) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command goes on from here.")
