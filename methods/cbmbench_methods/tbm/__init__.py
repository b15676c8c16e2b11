"""TBM: a text bottleneck model whose concepts are grown one at a time from hard examples."""
