"""What a GPU runtime would do with a file: its check, its run on CPUs, and its time."""
