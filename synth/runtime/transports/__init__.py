"""What joins the processes: shared memory, MPI or torch.distributed."""
