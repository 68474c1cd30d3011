"""Times `weir bench allreduce` for the comparisons that need it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from tools.comparisons.commands import WEIR, output_of
from tools.comparisons.model import ComparisonError

KIB = 1 << 10
MIB = 1 << 20


@dataclass(frozen=True)
class Workload:
    """A sum of f32 from one buffer into another."""

    ranks: int
    size: int  # Bytes.
    warm_ups: int
    iterations: int

    def __str__(self) -> str:
        size = f"{self.size // MIB} MiB" if self.size >= MIB else f"{self.size // KIB} KiB"
        return f"{size}, {self.ranks} ranks"

    def bench_command(self) -> list[object]:
        sizes = ["-b", self.size, "-e", self.size]
        counts = ["-w", self.warm_ups, "-n", self.iterations]
        return [WEIR, "bench", "allreduce", *sizes, *counts, "--json"]

    def gigabytes_per_second(self, microseconds: float) -> float:
        return self.size / microseconds / 1e3


def read_microseconds(output: str) -> float:
    """The time of one allreduce, from the JSON that `weir bench` prints."""
    result = json.loads(output)["results"][0]["out_of_place"]
    if result["wrong"] != 0:
        raise ComparisonError(f"{result['wrong']} values were wrong")
    return float(result["time_us"])


def weir_microseconds(workload: Workload, run_options: Sequence[object] = ()) -> float:
    launcher = [WEIR, "run", "-n", workload.ranks, *run_options, "--"]
    return read_microseconds(output_of(*launcher, *workload.bench_command()))
