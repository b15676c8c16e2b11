"""The cached, metered way to a language model."""
