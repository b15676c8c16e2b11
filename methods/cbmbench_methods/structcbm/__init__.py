"""StructCBM: few-shot classification by prototypical and discriminative concepts."""
