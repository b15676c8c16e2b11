"""A top-k sparse autoencoder on sentence vectors, and the choice among its features."""

import warnings
from itertools import zip_longest

import numpy as np

from cbmbench_methods.toolkit import LinearHead

STEPS, BATCH_SIZE, LEARNING_RATE = 1500, 128, 2e-3
STEPS_UNTIL_DEAD, REVIVAL_WEIGHT = 50, 1 / 32


def top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """Each row's `k` highest scores where they are positive, and 0 elsewhere."""
    return np.where(scores >= np.sort(scores, axis=1)[:, [-k]], scores.clip(0), 0)


def train_encoder(vectors: np.ndarray, features: int, k: int, seed: int) -> LinearHead:
    """Features that have stopped firing learn to predict the error that the others leave, which revives them."""
    import torch
    from torch.nn.functional import mse_loss, normalize

    from cbmbench_methods.toolkit.backbones import one_thread

    def sparse(scores: torch.Tensor, count: int) -> torch.Tensor:
        values, places = scores.topk(count)
        return torch.zeros_like(scores).scatter(1, places, values.relu())

    random, centre = torch.Generator().manual_seed(seed), vectors.mean(axis=0)
    centred = torch.tensor(vectors - centre)
    decoder = torch.nn.Parameter(normalize(torch.randn(features, len(centre), generator=random)))
    encoder, bias = torch.nn.Parameter(decoder.detach().T.clone()), torch.nn.Parameter(torch.zeros(features))
    optimizer, idle = torch.optim.Adam([encoder, bias, decoder], LEARNING_RATE), torch.zeros(features)
    with one_thread():
        for _ in range(STEPS):
            batch = centred[torch.randint(len(centred), (BATCH_SIZE,), generator=random)]
            scores, directions = batch @ encoder + bias, normalize(decoder)
            fired = sparse(scores, k)
            error, idle = batch - fired @ directions, (idle + 1) * ~fired.any(dim=0)
            revived = sparse(scores * (idle > STEPS_UNTIL_DEAD), min(2 * k, features)) @ directions
            optimizer.zero_grad()
            (error.square().mean() + REVIVAL_WEIGHT * mse_loss(revived, error.detach())).backward()
            optimizer.step()
    weights = encoder.detach().numpy()
    return LinearHead(weights, bias.detach().numpy() - centre @ weights)


def select_features(activations: np.ndarray, targets: np.ndarray, count: int) -> list[int]:
    """For each class against the rest, features in the order in which the lasso takes them in. Classes take turns."""
    from sklearn.linear_model import lasso_path

    standardised = (activations - activations.mean(axis=0)) / activations.std(axis=0).clip(1e-9)
    rankings = []
    for target in np.unique(targets):
        with warnings.catch_warnings(action="ignore"):  # that the path's far end has not converged
            is_in = lasso_path(standardised.astype(float), (targets == target) - (targets == target).mean())[1] > 0
        entering = np.flatnonzero(is_in.any(axis=1))
        rankings.append(entering[np.argsort(is_in[entering].argmax(axis=1), kind="stable")].tolist())
    return list(dict.fromkeys(at for turn in zip_longest(*rankings) for at in turn if at is not None))[:count]
