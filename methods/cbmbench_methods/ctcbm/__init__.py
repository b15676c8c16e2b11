"""CT-CBM: a small, complete concept bottleneck over a fine-tuned black box."""
