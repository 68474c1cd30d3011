"""How well a real model learns when its gradients travel as int8."""

import itertools
import json
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.comparisons.commands import RANKS, WEIR, output_of
from tools.comparisons.model import Case, Comparison, ComparisonError, Order, Round
from tools.comparisons.pytorch import environment, python

TRAINING_RANKS = 4
SUMMING_RANKS = (8, 64)
LEAST_FALL_PERCENT = 10  # Two runs that learn nothing would agree in any format.


def run_script(script: str, *arguments: object, ranks: int = 0) -> str:
    launcher = [WEIR, "run", "-n", ranks, "--"] if ranks else []
    # Huge pages spare PyTorch most of its page faults.
    env = environment() | {"THP_MEM_ALLOC_ENABLE": "1"}
    command = [*launcher, python("frameworks"), RANKS / script, *arguments]
    return output_of(*command, env=env, timeout=3600)


def losses(text: Path, seed: int, compress: str) -> dict[str, float]:
    output = run_script("tune_rank.py", "train", text, seed, compress, ranks=TRAINING_RANKS)
    return dict(json.loads(output.splitlines()[-1]))


def errors_of_sums(text: Path) -> dict[str, float]:
    gradients, most = text.with_name("gradients"), max(SUMMING_RANKS)
    run_script("tune_rank.py", "gradients", text, most, gradients)
    figures = {}
    for ranks in SUMMING_RANKS:
        output = run_script("rounding_rank.py", gradients, most, ranks=ranks)
        for name, error in json.loads(output.splitlines()[-1]).items():
            figures[f"error at {ranks} ranks, {name}, %"] = error
    return figures


def measure(text: Path, errors: dict[str, float], seeds: Iterator[int], order: Order) -> Round:
    run = partial(losses, text, next(seeds))
    int8, f32 = order.run(partial(run, "int8"), partial(run, "off"))
    int8_fall, f32_fall = (100 * (1 - each["after"] / each["before"]) for each in (int8, f32))
    if f32_fall < LEAST_FALL_PERCENT:
        raise ComparisonError(f"the held-out loss fell by only {f32_fall:.1f}% with f32")
    figures = {"loss before": f32["before"], "with int8": int8["after"], "with f32": f32["after"]}
    return Round(int8_fall, f32_fall, figures | errors)


def cases() -> Generator[Case, None, None]:
    with TemporaryDirectory() as folder:
        text = Path(folder, "text")
        text.write_text(output_of("bible", "-l79", "gen1:1-rev22:21"))
        rounds = partial(measure, text, errors_of_sums(text), itertools.count())
        yield Case(f"distilgpt2, {TRAINING_RANKS} ranks, a seed a round", "%", rounds, target=0.97)


COMPARISON = Comparison(
    summary="The fall in held-out loss when fine-tuning distilgpt2 with int8, against f32",
    peer="f32",
    cases=cases,
    note="One machine, with virtual ports and a switch. The model is distilbert/distilgpt2 from "
    "Hugging Face's hub, and the text the King James Bible of Debian's bible-kjv. The errors are "
    "measured once: a tree's through the switch, and a ring's computed with Weir's rounding.",
    packages=["bible-kjv"],
    seeds=3,
)
