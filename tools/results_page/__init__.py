"""Writes results/README.md, its plots and the README's headline tables from the stored runs: `make results-page`."""
