"""The LLM as the classifier, without examples or with the shots in its context."""
