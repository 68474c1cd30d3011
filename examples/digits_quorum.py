"""The training of digits.py with one slow rank, for which a quorum does not wait.

    weir run -n 8 -- python examples/digits_quorum.py
    weir run -n 8 -- python examples/digits_quorum.py --quorum 7

The model is tiny, so each rank sleeps to make its step as long as a larger model's.
"""

import argparse
import json
import time

import torch
import torch.distributed as dist
import weir.torch
from digits import load_data, make_model, replicas_are_identical
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quorum", type=int, help="how many ranks suffice; otherwise plain DDP")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compute", type=float, default=0.05, help="seconds of a usual step")
    parser.add_argument("--slowdown", type=float, default=3, help="of the last rank")
    parser.add_argument("--json", action="store_true", help="print each step's time and accuracy")
    return parser.parse_args()


def accuracy_of(weights: torch.Tensor, held_out: TensorDataset) -> float:
    model = make_model()
    nn.utils.vector_to_parameters(weights, model.parameters())
    images, labels = held_out.tensors
    return float((model(images).argmax(1) == labels).float().mean())


def main() -> None:
    arguments = parse_arguments()
    dist.init_process_group("weir")
    rank, size = dist.get_rank(), dist.get_world_size()
    compute = arguments.compute * (arguments.slowdown if rank == size - 1 else 1)
    torch.manual_seed(arguments.seed)
    training, held_out = load_data()
    sampler = DistributedSampler(training, seed=arguments.seed)
    loader = DataLoader(training, batch_size=max(64 // size, 1), sampler=sampler)
    model = nn.parallel.DistributedDataParallel(make_model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    if arguments.quorum:
        optimizer = weir.torch.QuorumOptimizer(model, optimizer, weir.Quorum(arguments.quorum))

    history = []

    def note_weights() -> None:
        weights = nn.utils.parameters_to_vector(model.parameters()).detach()
        history.append((time.monotonic() - start, weights))

    dist.barrier()
    start = time.monotonic()
    for epoch in range(arguments.epochs):
        sampler.set_epoch(epoch)
        for images, labels in loader:
            if not (arguments.quorum and optimizer.is_behind):
                time.sleep(compute)
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            note_weights()
    if arguments.quorum:
        optimizer.flush()
        note_weights()

    is_identical = replicas_are_identical(model)
    if rank == 0 and arguments.json:
        steps = [(seconds, accuracy_of(weights, held_out)) for seconds, weights in history]
        print(json.dumps({"replicas_identical": is_identical, "steps": steps}))
    elif rank == 0:
        seconds, weights = history[-1]
        print(f"{len(history)} steps in {seconds:.1f} s")
        print(f"held-out accuracy {accuracy_of(weights, held_out):.3f}", end="; ")
        print(f"replicas identical: {is_identical}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
