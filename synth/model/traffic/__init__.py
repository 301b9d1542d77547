"""Traffic as people write it: some of the ranks, uneven counts, permutes and groups that run at once."""
