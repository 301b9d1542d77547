"""Data-parallel training through synth's DDP hook, beside plain DDP on the same batches.

torchrun --nproc-per-node 4 examples/ddp_training.py
"""

import copy

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import synth

STEPS = 20


def train(model, rank):
    """Fit a smooth function on this rank's own batches, and return the loss at each step."""
    batches, losses = torch.Generator().manual_seed(rank), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)
    for _ in range(STEPS):
        x = torch.randn(64, 8, generator=batches)
        loss = nn.functional.mse_loss(model(x), x.sin().sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main():
    comm = synth.connect("torch")
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(8, 200), nn.Tanh(), nn.Linear(200, 200), nn.Tanh(), nn.Linear(200, 1))
    plain = DistributedDataParallel(copy.deepcopy(network))
    hooked = DistributedDataParallel(network)
    hooked.register_comm_hook(comm, synth.ddp_hook)

    train(plain, comm.rank)
    losses = comm.allreduce(train(hooked, comm.rank), "mean")

    ours, theirs = (nn.utils.parameters_to_vector(model.parameters()).detach() for model in (hooked, plain))
    torch.testing.assert_close(ours, theirs)  # the sums differ only in their order
    if comm.rank == 0:
        print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f} in {STEPS} steps on {comm.size} ranks")
        print(f"the weights differ from plain DDP's by at most {(ours - theirs).abs().max():.1e}")


if __name__ == "__main__":
    main()
