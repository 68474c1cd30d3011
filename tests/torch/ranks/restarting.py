"""Trains from a checkpoint under torchrun. In the first attempt, rank 1 is killed midway."""

import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import weir.torch  # noqa: F401

STEPS = 6
checkpoint = Path(sys.argv[1])
is_first_attempt = not checkpoint.exists()
if is_first_attempt:
    # torchrun ends the survivors at once. This one stays, to show the error that it gets.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

dist.init_process_group("weir")
layer = torch.nn.Linear(1, 1, bias=False)
start, weight = (0, 0.0) if is_first_attempt else torch.load(checkpoint)
torch.nn.init.constant_(layer.weight, weight)
model = torch.nn.parallel.DistributedDataParallel(layer)
optimizer = torch.optim.SGD(model.parameters(), lr=1)
for step in range(start, STEPS):
    if is_first_attempt and (step, dist.get_rank()) == (3, 1):
        os.kill(os.getpid(), signal.SIGKILL)
    optimizer.zero_grad()
    model(torch.tensor([-1.0 - dist.get_rank()])).backward()
    optimizer.step()
    if dist.get_rank() == 0:
        torch.save((step + 1, layer.weight.item()), checkpoint)
os.write(1, f"resumed at step {start}, ended with {layer.weight.item()}\n".encode())
dist.destroy_process_group()
