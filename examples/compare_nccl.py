"""Times DDP's gradient exchange with NCCL alone, and with Weir's hook on top of NCCL.

Run it on two or more hosts with GPUs:

    WEIR_SWITCH=10.0.0.1 torchrun --nnodes 2 --nproc-per-node 8 --rdzv-backend c10d \\
        --rdzv-endpoint HOST examples/compare_nccl.py

The model does next to no computing, so a step shows the exchange at its most exposed.
With --device cpu it takes Gloo as the peer, and needs no GPU.
"""

import argparse
import os
import statistics
import time

import torch
import torch.distributed as dist
import weir.torch
from torch import nn

LAYER_ELEMENTS = 1 << 18  # 1 MiB.


class Weights(nn.Module):
    """Every gradient is the input, so the right average is known."""

    def __init__(self, mebibytes: int) -> None:
        super().__init__()
        self.layers = nn.ParameterList(torch.zeros(LAYER_ELEMENTS) for _ in range(mebibytes))

    def forward(self, scale: float) -> torch.Tensor:
        return torch.stack([layer.sum() for layer in self.layers]).sum() * scale


def seconds_per_step(model: nn.Module, device: torch.device, steps: int) -> float:
    runtime = torch.get_device_module(device)
    dist.barrier()
    runtime.synchronize()
    started = time.perf_counter()
    for _ in range(steps):
        model.zero_grad()
        model(dist.get_rank() + 1.0).backward()
    runtime.synchronize()
    slowest = torch.tensor((time.perf_counter() - started) / steps, device=device)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)

    mean_scale = (dist.get_world_size() + 1) / 2
    for layer in model.parameters():
        torch.testing.assert_close(layer.grad, torch.full_like(layer, mean_scale))
    return float(slowest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--sizes", type=int, nargs="+", default=[16, 128, 1024], metavar="MIB")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    device, peer = torch.device("cpu"), "gloo"
    if arguments.device == "cuda":
        if not torch.cuda.is_available():
            parser.error("PyTorch finds no GPU here; --device cpu compares with Gloo instead")
        device, peer = torch.device("cuda", int(os.environ["LOCAL_RANK"])), "nccl"
        torch.cuda.set_device(device)
    os.environ.pop("WEIR_FALLBACK", None)  # A fallback would compare the peer with itself.
    dist.init_process_group(peer)
    state = weir.torch.HookState()

    if dist.get_rank() == 0:
        print(f"{'MiB':>6} {peer + ' ms':>10} {'weir ms':>10} {'ratio':>7}")
    for size in arguments.sizes:
        models = [nn.parallel.DistributedDataParallel(Weights(size).to(device)) for _ in range(2)]
        models[1].register_comm_hook(state, weir.torch.allreduce_hook)
        for model in models:
            seconds_per_step(model, device, 2)  # DDP settles on its buckets in the second step.
        rounds = [
            [seconds_per_step(model, device, arguments.steps) for model in models]
            for _ in range(arguments.rounds)
        ]
        alone, hooked = map(statistics.median, zip(*rounds, strict=True))
        if dist.get_rank() == 0:
            print(f"{size:6} {alone * 1e3:10.2f} {hooked * 1e3:10.2f} {alone / hooked:7.2f}")
    dist.barrier()  # Gloo can abort the process if it exits straight after a call on tensors.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
