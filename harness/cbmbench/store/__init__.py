"""Everything that outlives a cell: answers, vectors, artifacts, the ledger."""
