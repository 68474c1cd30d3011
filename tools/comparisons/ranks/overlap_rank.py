"""A driven rank whose layers sleep, as a host does while its accelerator computes.

Usage: overlap_rank.py SOCKET
Its work is: ddp|dynamic|static|serial BYTES SECONDS FILE

SECONDS is the time of a forward and a backward pass. After each run, the rank adds a line to FILE
with the number of batches that it computed.
"""

import time
from functools import cache
from pathlib import Path

import torch
import torch.distributed as dist
import weir.torch
from torch import nn
from torch_rank import WIDTH, Training, group_of, serve

LAYER_BYTES = 4 * WIDTH * WIDTH


class SlowTraining(Training):
    _optimizer: torch.optim.Optimizer

    def __init__(self, kind: str, size: int, seconds: float, counts: Path) -> None:
        super().__init__(group_of("weir"), size, bucket_cap_mb=LAYER_BYTES / 2**20)
        self._counts = counts
        self._batches = 0
        layers = [each for each in self._model.modules() if isinstance(each, nn.Linear)]
        third = seconds / len(layers) / 3

        def sleep(_layer: nn.Module, _inputs: object, output: torch.Tensor) -> None:
            time.sleep(third)
            output.register_hook(lambda _: time.sleep(2 * third))

        for layer in layers:
            layer.register_forward_hook(sleep)
        if kind != "ddp":
            ranks = dist.get_world_size()
            dynamic, static = weir.Quorum(ranks // 2, dynamic=True), weir.Quorum(ranks - 1)
            self._optimizer = weir.torch.QuorumOptimizer(
                self._model,
                self._optimizer,
                static if kind == "static" else dynamic,
                overlap=kind != "serial",
            )

    def prepare(self) -> None:
        self._batches = 0

    def call(self) -> None:
        if getattr(self._optimizer, "is_behind", False):
            self._optimizer.step()
        else:
            super().call()
            self._batches += 1

    def check(self) -> None:
        super().check()
        with self._counts.open("a") as counts:
            counts.write(f"{self._batches}\n")


@cache
def work_of(kind: str, size: str, seconds: str, counts: str) -> SlowTraining:
    return SlowTraining(kind, int(size), float(seconds), Path(counts))


if __name__ == "__main__":
    serve(work_of)
