"""How soon the training example gets accurate when one rank is slow."""

import itertools
import json
from collections.abc import Generator, Iterator
from functools import partial

from tools.comparisons.commands import TOP, WEIR, output_of
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round
from tools.comparisons.pytorch import environment, python

RANKS = 8
POINT = 0.01


def train(seed: int, *options: object) -> list[tuple[float, float]]:
    """The seconds since the start and the held-out accuracy, after each step."""
    example = [TOP / "examples/digits_quorum.py", "--json", "--seed", seed, *options]
    output = output_of(WEIR, "run", "-n", RANKS, "--", python(), *example, env=environment())
    run = json.loads(output.splitlines()[-1])
    if not run["replicas_identical"]:
        raise ComparisonError("the replicas differ")
    return [(seconds, accuracy) for seconds, accuracy in run["steps"]]


def seconds_to(goal: float, steps: list[tuple[float, float]]) -> float:
    for seconds, accuracy in steps:
        if accuracy >= goal:
            return seconds
    best = max(accuracy for _, accuracy in steps)
    raise ComparisonError(f"a run never got from an accuracy of {best:.3f} to {goal:.3f}")


def measure(seeds: Iterator[int], order: Order) -> Round:
    seed = next(seeds)
    quorum, synchronous = order.run(
        partial(train, seed, "--quorum", RANKS - 1), partial(train, seed)
    )
    final, final_synchronous = quorum[-1][1], synchronous[-1][1]
    figures = {
        "final accuracy, %": 100 * final,
        "synchronous, %": 100 * final_synchronous,
        "points lost": 100 * (final_synchronous - final),
    }
    goal = final_synchronous - POINT
    return Round(seconds_to(goal, quorum), seconds_to(goal, synchronous), figures)


def cases() -> Generator[Case, None, None]:
    name = f"{RANKS} ranks, one 3 times slower, a seed for each run"
    yield Case(name, "s", partial(measure, itertools.count()), target=2.0, more_is_better=False)


COMPARISON = Comparison(
    summary="Time to the synchronous run's final accuracy less one point, with one slow rank",
    peer="synchronous",
    cases=cases,
    note="examples/digits_quorum.py on one machine, with virtual ports and a quorum of 7. Ranks "
    "sleep 50 ms in each step, and the slow one 150 ms. The peer is plain DDP on Weir.",
)
