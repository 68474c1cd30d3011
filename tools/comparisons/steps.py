"""Runs `weir bench` as an emulated training job, for the comparisons on stragglers."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from tools.comparisons.commands import WEIR, output_of
from tools.comparisons.model import ComparisonError, Order, Round

GRADIENTS = "256KiB"
NOTE = (
    "One machine, with virtual ports. Ranks sleep in place of computing, and then sum "
    f"{GRADIENTS} of floats."
)


def _emulate(ranks: int, steps: int, options: Sequence[object]) -> dict[str, Any]:
    bench = [WEIR, "bench", "allreduce", "-b", GRADIENTS, "-e", GRADIENTS, "-n", steps, "--json"]
    output = output_of(WEIR, "run", "-n", ranks, "--", *bench, *options, env={"WEIR_QUORUM": ""})
    result = dict(json.loads(output)["results"][0])
    if result["wrong"] != 0:
        raise ComparisonError(f"{result['wrong']} values were wrong")
    return result


def against_waiting(
    ranks: int, steps: int, pace: Sequence[object], policy: Sequence[object], order: Order
) -> Round:
    run = partial(_emulate, ranks, steps)
    lenient, waiting = order.run(partial(run, [*pace, *policy]), partial(run, pace))
    predicted = lenient["best_steps_per_second"] / lenient["waiting_steps_per_second"]
    figures = {
        "predicted if no rank skips": predicted,
        "ratio of inputs/s": lenient["inputs_per_second"] / waiting["inputs_per_second"],
        "contributors": lenient["contributors"],
    }
    return Round(lenient["steps_per_second"], waiting["steps_per_second"], figures)
