"""Run cells on Dask workers. The starting process keeps the answers, the API keys, the budget and the results."""
