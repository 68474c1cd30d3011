"""A script that knows nothing of Weir. It trains a tiny model with each of three frameworks.

Each time it compares the weights with those of plain SGD on all ranks' data.
"""

import copy
import os
import sys

import accelerate
import lightning
import torch
import torch.distributed as dist
import transformers
from torch.utils.data import DataLoader

STEPS, RATE = 3, 0.5
SIZE = int(os.environ["WORLD_SIZE"])
ON_CPU = os.environ.get("TEST_DEVICE", "cpu") == "cpu"
LOCAL_SIZE = int(os.environ["LOCAL_WORLD_SIZE"])

torch.manual_seed(0)
sizes = {"vocab_size": 16, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 2}
steady = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "bos_token_id": 0, "eos_token_id": 0}
FIRST = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, **steady))
TOKENS = torch.randint(16, (2 * SIZE, 8))  # One step's worth, so that no order matters.
LABELS = TOKENS.index_fill(1, torch.tensor(0), -100)  # Trainer would count the first token too.
DATA = [{"input_ids": row, "labels": labels} for row, labels in zip(TOKENS, LABELS, strict=True)]


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=RATE)


def alone(model):
    optimizer = sgd(model)
    for _ in range(STEPS):
        optimizer.zero_grad()
        model(input_ids=TOKENS, labels=LABELS).loss.backward()
        optimizer.step()


def with_trainer(model):
    arguments = transformers.TrainingArguments(
        sys.argv[1], use_cpu=ON_CPU, ddp_backend="gloo" if ON_CPU else "nccl", max_steps=STEPS,
        learning_rate=RATE, lr_scheduler_type="constant", max_grad_norm=0, report_to="none",
        per_device_train_batch_size=2, save_strategy="no", optim="sgd", disable_tqdm=True,
    )  # fmt: skip
    transformers.Trainer(model, arguments, train_dataset=DATA).train()


def with_accelerate(model):
    accelerator = accelerate.Accelerator(cpu=ON_CPU)
    model, optimizer, loader = accelerator.prepare(model, sgd(model), DataLoader(DATA, 2))
    for _ in range(STEPS):
        for batch in loader:
            optimizer.zero_grad()
            accelerator.backward(model(**batch).loss)
            optimizer.step()
    own = torch.tensor([dist.get_rank()], device=accelerator.device)
    assert accelerator.gather(own).tolist() == list(range(SIZE))


def with_lightning(model):
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            self.log("loss", loss := self.model(**batch).loss, sync_dist=True)
            return loss

        def configure_optimizers(self):
            return sgd(self)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    place = {"devices": LOCAL_SIZE, "num_nodes": SIZE // LOCAL_SIZE}
    trainer = lightning.Trainer(
        accelerator="cpu" if ON_CPU else "cuda", strategy="ddp", max_epochs=STEPS, **place, **quiet
    )
    trainer.fit(Module(), DataLoader(DATA, 2))


def weights_after(train):
    train(model := copy.deepcopy(FIRST))
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().cpu()


expected = weights_after(alone)
for train in (with_trainer, with_accelerate, with_lightning):
    weights = weights_after(train)
    torch.testing.assert_close(weights, expected, rtol=1e-3, atol=1e-4)
    dist.broadcast(first := weights.clone(), 0)
    assert torch.equal(weights, first)
    os.write(1, f"{train.__name__} on {dist.get_backend()}\n".encode())
    if train is with_accelerate:  # It has shared Trainer's group, and Lightning makes its own.
        dist.barrier()
        dist.destroy_process_group()
