"""Plan cells, run them and store them."""
