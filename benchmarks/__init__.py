"""Speed and memory, each figure beside its peer. See README.md."""
