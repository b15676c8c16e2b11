"""SparseCBM: a concept bottleneck in which each concept reads the text through its own pruned encoder."""
