"""Second-order pruning scores, their schedule, and the mask edit of an intervention."""

import numpy as np
import torch

BLOCK = 20
BLOCKS_AT_ONCE = 1024
DAMPING = 1e-7
FIRST_SPARSITY = 0.2


def inverse_fisher_diagonal(gradients: torch.Tensor) -> torch.Tensor:
    """diag(F⁻¹) for F = DAMPING·I + mean(ggᵀ) in blocks of `BLOCK`, from gradients of shape (batches, weights).

    A few blocks at a time, so that the work stays in the processor's cache.
    """
    return torch.cat([_block_diagonals(part) for part in gradients.split(BLOCKS_AT_ONCE * BLOCK, dim=1)])


def _block_diagonals(gradients: torch.Tensor) -> torch.Tensor:
    """By Sherman and Morrison, each batch takes one outer product uuᵀ off a block's inverse."""
    batches, count = gradients.shape
    padded = torch.nn.functional.pad(gradients.double(), (0, -count % BLOCK))
    updates: list[torch.Tensor] = []
    diagonal = torch.ones_like(padded[0]).view(-1, BLOCK)
    for gradient in padded.view(batches, -1, BLOCK) / (batches * DAMPING) ** 0.5:
        solved = gradient.clone()
        for update in updates:
            solved.addcmul_(update, (update * gradient).sum(dim=1, keepdim=True), value=-1)
        updates.append(solved * (1 + (solved * gradient).sum(dim=1, keepdim=True)).rsqrt())
        diagonal.addcmul_(updates[-1], updates[-1], value=-1)
    return (diagonal.clamp(min=1e-12) / DAMPING).flatten()[:count].float()


def removal_cost(weight: torch.Tensor, gradients: torch.Tensor) -> torch.Tensor:
    """The optimal brain surgeon's estimate of the loss that removing each weight adds."""
    return weight**2 / (2 * inverse_fisher_diagonal(gradients.flatten(1)).view(weight.shape))


def pruned(mask: torch.Tensor, cost: torch.Tensor, sparsity: float) -> torch.Tensor:
    """Mask the cheapest weights until `sparsity` of the layer is masked; what was masked stays so."""
    return mask & ~_lowest(cost.masked_fill(~mask, -1), round(sparsity * mask.numel()))


def regrown(mask: torch.Tensor, saliency: torch.Tensor, rate: float) -> torch.Tensor:
    """Swap the least salient active weights for the most salient masked ones, keeping the sparsity."""
    count = min(round(rate * mask.numel()), int(mask.sum()), int((~mask).sum()))
    dropped = _lowest(saliency.masked_fill(~mask, torch.inf), count)
    return mask & ~dropped | _lowest(-saliency.masked_fill(mask, -1), count)


def schedule(steps: int, prunings: int, sparsity: float) -> dict[int, float]:
    """The sparsity to reach before each of some steps, between the authors' tenth and half of training."""
    at = np.linspace(steps // 2, steps // 10, prunings).astype(int)[::-1]
    levels = np.linspace(sparsity, min(FIRST_SPARSITY, sparsity), prunings)[::-1]
    return dict(zip(at.tolist(), levels.tolist(), strict=True))


def _lowest(values: torch.Tensor, count: int) -> torch.Tensor:
    chosen = np.zeros(values.numel(), dtype=bool)
    if count:
        chosen[np.argpartition(values.flatten().cpu().numpy(), count - 1)[:count]] = True
    return torch.from_numpy(chosen).view(values.shape).to(values.device)
