"""One rank of a comparison with Gloo. It runs the same code on each backend in turn.

Usage: torch_rank.py BACKEND[,BACKEND] allreduce|train BYTES WARM_UPS REPETITIONS
"""

import json
import sys
import time

import torch
import torch.distributed as dist
import weir.torch  # noqa: F401
from torch import nn

WIDTH = 256
BATCH = 32


def time_allreduce(group: dist.ProcessGroup, size: int, warm_ups: int, repetitions: int) -> float:
    pattern = (torch.arange(size // 4) % 1021).float()
    ranks = group.size()
    tensor = torch.empty_like(pattern)
    seconds = 0.0
    for repetition in range(-warm_ups, repetitions):
        torch.mul(pattern, group.rank() + 1, out=tensor)
        dist.barrier(group)
        started = time.perf_counter()
        dist.all_reduce(tensor, group=group)
        dist.barrier(group)  # Wait, or checking would take the core from a rank still timed.
        seconds += time.perf_counter() - started if repetition >= 0 else 0
        if not torch.equal(tensor.div_(ranks * (ranks + 1) // 2), pattern):
            sys.exit("the sum is wrong")
    return seconds / repetitions


def time_training(group: dist.ProcessGroup, size: int, warm_ups: int, repetitions: int) -> float:
    """A perceptron with `size` bytes of weights, under DDP's default settings."""
    torch.manual_seed(0)
    depth = size // (4 * WIDTH * WIDTH)
    layers = (layer for _ in range(depth) for layer in (nn.Linear(WIDTH, WIDTH), nn.Tanh()))
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers), process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(1 + group.rank())

    def train(steps: int) -> float:
        for _ in range(steps):
            batch = torch.randn(BATCH, WIDTH)
            optimizer.zero_grad()
            nn.functional.mse_loss(model(batch), batch).backward()
            optimizer.step()
        dist.barrier(group)
        return time.perf_counter()

    started = train(warm_ups)
    seconds = train(repetitions) - started
    sums = [None] * group.size()
    weights = nn.utils.parameters_to_vector(model.parameters())
    dist.all_gather_object(sums, weights.view(torch.int32).sum().item())
    if len(set(sums)) != 1:
        sys.exit("the replicas differ")
    return seconds / repetitions


def main() -> None:
    workload = {"allreduce": time_allreduce, "train": time_training}[sys.argv[2]]
    dist.init_process_group("gloo")
    seconds = {}
    for backend in sys.argv[1].split(","):
        group = dist.new_group(backend=backend)
        slowest = torch.tensor(workload(group, *map(int, sys.argv[3:])))
        dist.destroy_process_group(group)
        dist.all_reduce(slowest, dist.ReduceOp.MAX)
        seconds[backend] = slowest.item()
    if dist.get_rank() == 0:
        print(json.dumps(seconds))
    dist.barrier()  # Gloo can abort the process if it exits straight after a call on tensors.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
