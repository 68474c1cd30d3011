"""A driven rank of the comparisons with Gloo. It runs the same code on either backend.

Usage: torch_rank.py SOCKET
Its work is: weir|gloo allreduce|cuda|rounded|as-bf16|embedding|train BYTES
"""

import socket
import sys
import time
from collections.abc import Callable
from functools import cache

import torch
import torch.distributed as dist
import weir.torch  # noqa: F401
from torch import nn

WIDTH = 256
BATCH = 32
ROW = 768  # Of GPT-2's embedding.
CHUNK = 350  # Elements, at an MTU of 1500.


class Allreduce:
    """Sums one tensor in place. With 2, 4 or 8 ranks, the values stay exact for 32 calls."""

    def __init__(self, group: dist.ProcessGroup, size: int) -> None:
        self._group = group
        self._pattern = (torch.arange(size // 4) % 1021).float()
        self._tensor = torch.empty_like(self._pattern)
        self._calls = 0

    def prepare(self) -> None:
        torch.mul(self._pattern, self._group.rank() + 1, out=self._tensor)
        self._calls = 0

    def call(self) -> None:
        dist.all_reduce(self._tensor, group=self._group)
        self._calls += 1

    def check(self) -> None:
        ranks = self._group.size()
        factor = (ranks + 1) / 2 * ranks**self._calls
        if not self._is_right(self._tensor.div_(factor)):
            sys.exit("the sum is wrong")

    def _is_right(self, found: torch.Tensor) -> bool:
        return bool(torch.equal(found, self._pattern))


class OnGpu(Allreduce):
    """A call ends when its result is on the GPU."""

    def __init__(self, group: dist.ProcessGroup, size: int) -> None:
        with torch.device("cuda"):
            super().__init__(group, size)

    def prepare(self) -> None:
        super().prepare()
        torch.cuda.synchronize()

    def call(self) -> None:
        super().call()
        torch.cuda.synchronize()


class Rounded(Allreduce):
    """The same where the backend compresses."""

    def _is_right(self, found: torch.Tensor) -> bool:
        return bool(0 < found.sub_(self._pattern).abs_().max() < 0.02 * self._pattern.max())


class AsBf16(Rounded):
    """Converts before and after, as PyTorch's bf16_compress_hook does."""

    def call(self) -> None:
        halves = self._tensor.to(torch.bfloat16)
        dist.all_reduce(halves, group=self._group)
        self._tensor.copy_(halves)
        self._calls += 1


class Embedding(Allreduce):
    """Only some rows have a gradient: random ones, until they touch a tenth of the chunks."""

    def __init__(self, group: dist.ProcessGroup, size: int) -> None:
        super().__init__(group, size)
        rows = self._pattern.view(-1, ROW)
        unused = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0)).tolist()
        touched: set[int] = set()
        while 10 * len(touched) * CHUNK < len(self._pattern):
            start = unused.pop() * ROW
            touched.update(range(start // CHUNK, (start + ROW - 1) // CHUNK + 1))
        rows[unused] = 0


class Training:
    """Steps of a perceptron with `size` bytes of weights, under DDP with these options."""

    def __init__(self, group: dist.ProcessGroup, size: int, **options: object) -> None:
        torch.manual_seed(0)
        depth = size // (4 * WIDTH * WIDTH)
        layers = (layer for _ in range(depth) for layer in (nn.Linear(WIDTH, WIDTH), nn.Tanh()))
        model = nn.Sequential(*layers)
        self._model = nn.parallel.DistributedDataParallel(model, process_group=group, **options)
        self._optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        torch.manual_seed(1 + group.rank())

    def prepare(self) -> None:
        pass

    def call(self) -> None:
        batch = torch.randn(BATCH, WIDTH)
        self._optimizer.zero_grad()
        nn.functional.mse_loss(self._model(batch), batch).backward()
        self._optimizer.step()

    def check(self) -> None:
        sums = [None] * dist.get_world_size()
        weights = nn.utils.parameters_to_vector(self._model.parameters())
        dist.all_gather_object(sums, weights.view(torch.int32).sum().item())
        if len(set(sums)) != 1:
            sys.exit("the replicas differ")


@cache
def group_of(backend: str) -> dist.ProcessGroup:
    return dist.new_group(backend=backend)


@cache
def work_of(backend: str, kind: str, size: str) -> Allreduce | Training:
    sums = {"allreduce": Allreduce, "rounded": Rounded, "as-bf16": AsBf16, "embedding": Embedding}
    sums["cuda"] = OnGpu
    return (Training if kind == "train" else sums[kind])(group_of(backend), int(size))


def serve(work_of: Callable[..., Allreduce | Training]) -> None:
    dist.init_process_group("gloo")
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(sys.argv[1])
        for line in control.makefile():
            verb, *words = line.split()
            start = time.monotonic()
            if verb == "prepare":
                work = work_of(*words)
                work.prepare()
            elif verb == "run":
                for _ in range(int(words[0])):
                    work.call()
            else:
                work.check()
            control.sendall(f"{start} {time.monotonic()}\n".encode())
    dist.destroy_process_group()


if __name__ == "__main__":
    serve(work_of)
