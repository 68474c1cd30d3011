"""Where the checks make their tensors: on the CPU, or with TEST_DEVICE=cuda on one shared GPU."""

import os

import torch

DEVICE = torch.device(os.environ.get("TEST_DEVICE", "cpu"))
if DEVICE.type == "cuda":
    # NCCL lets ranks share a GPU only if it takes them for different hosts.
    os.environ["NCCL_HOSTID"] = f"rank{os.environ['RANK']}"
    torch.set_default_device(DEVICE := torch.device("cuda", 0))


def on_the_cpu(check):
    """For a check that means nothing with CUDA tensors."""

    def run():
        with torch.device("cpu"):
            check()

    return run


def seeded(seed):
    return torch.Generator(torch.get_default_device()).manual_seed(seed)
