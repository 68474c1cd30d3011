"""Trains a small convolutional network on scikit-learn's handwritten digits, with DDP.

    weir run -n 4 -- python examples/digits.py
    weir run -n 4 -- python examples/digits.py --backend gloo

Two lines make it use Weir: the import of weir.torch, and the backend's name.
"""

import argparse
import hashlib

import torch
import torch.distributed as dist
import weir.torch  # noqa: F401
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

HELD_OUT = 297  # The data set has 1797 images.


def load_data() -> tuple[TensorDataset, TensorDataset]:
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
    labels = torch.tensor(digits.target)
    return (
        TensorDataset(images[:-HELD_OUT], labels[:-HELD_OUT]),
        TensorDataset(images[-HELD_OUT:], labels[-HELD_OUT:]),
    )


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.GELU(),
        nn.Conv2d(16, 32, 3, padding=1, stride=2),
        nn.GELU(),
        nn.Flatten(),
        nn.LayerNorm(32 * 4 * 4),
        nn.Linear(32 * 4 * 4, 10),
    )


def replicas_are_identical(model: nn.Module) -> bool:
    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    digests = [None] * dist.get_world_size()
    dist.all_gather_object(digests, hashlib.sha256(weights.numpy().tobytes()).hexdigest())
    return len(set(digests)) == 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="weir")
    parser.add_argument("--epochs", type=int, default=8)
    arguments = parser.parse_args()

    dist.init_process_group(arguments.backend)
    torch.manual_seed(0)
    training, held_out = load_data()
    sampler = DistributedSampler(training)
    loader = DataLoader(training, batch_size=max(64 // dist.get_world_size(), 1), sampler=sampler)
    model = nn.parallel.DistributedDataParallel(make_model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    for epoch in range(arguments.epochs):
        sampler.set_epoch(epoch)
        total = torch.zeros(())
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
        dist.all_reduce(total)
        if dist.get_rank() == 0:
            print(f"epoch {epoch + 1}: loss {total / len(loader) / dist.get_world_size():.6f}")

    is_identical = replicas_are_identical(model)
    if dist.get_rank() == 0:
        images, labels = held_out.tensors
        accuracy = (model.module(images).argmax(1) == labels).float().mean()
        print(f"held-out accuracy {accuracy:.3f}; replicas identical: {is_identical}")
    dist.barrier()  # Gloo can abort the process if it exits straight after a call on tensors.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
