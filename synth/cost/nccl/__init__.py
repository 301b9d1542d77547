"""The stock library, NCCL or RCCL: the channels that it finds, what it chooses by size, and how long that takes."""
