"""HypotheSAEs (Movva et al. 2025): the features of a sparse autoencoder, selected by lasso and named by an LLM."""
