"""The decision from present concepts."""

import numpy as np

from cbmbench_methods.toolkit import LinearHead

PENALTY = 0.1


def present_only(activations: np.ndarray) -> np.ndarray:
    """An absent concept counts for nothing."""
    return np.where(activations > 0.5, activations, 0)


def fit_head(activations: np.ndarray, owners: np.ndarray, targets: np.ndarray, n_classes: int) -> LinearHead:
    """Logistic regression without a bias, in which each concept has one weight, of 0 or more, for its own class."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    features, speaks_for, wanted = present_only(activations), np.eye(n_classes)[owners], np.eye(n_classes)[targets]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(features * weights @ speaks_for, axis=1)
        gradient = (features * (np.exp(logs) - wanted)[:, owners]).sum(axis=0) + PENALTY * weights
        return PENALTY * weights @ weights / 2 - (wanted * logs).sum(), gradient

    found = minimize(loss, np.zeros(len(owners)), jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(owners)).x
    return LinearHead(found[:, None] * speaks_for, np.zeros(n_classes))
