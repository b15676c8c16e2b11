"""Propose or discover a bank of concepts, and label texts with it. Only the names in `__all__` are public."""

from cbmbench_methods.toolkit.banks.bank import Bank, BankParams, annotate, training_labels
from cbmbench_methods.toolkit.banks.sourced_bank import (
    Source,
    SourcedBank,
    SourceParams,
    check_sources,
    estimate_sources,
)

__all__ = [
    "Bank",
    "BankParams",
    "Source",
    "SourceParams",
    "SourcedBank",
    "annotate",
    "check_sources",
    "estimate_sources",
    "training_labels",
]
