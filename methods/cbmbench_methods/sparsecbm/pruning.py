"""Second-order pruning scores, their schedule, and the mask edit of an intervention."""

import numpy as np
import torch

BLOCK = 20
BLOCKS_AT_ONCE = 512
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
    padded = torch.nn.functional.pad(gradients, (0, -count % BLOCK))
    updates: list[torch.Tensor] = []
    # With one block a column, the sums run along rows, which is several times as fast.
    columns = padded.view(batches, -1, BLOCK).mT.contiguous().double().div_((batches * DAMPING) ** 0.5)
    diagonal = torch.ones_like(columns[0])
    for gradient in columns:
        solved = gradient.clone()
        for update in updates:
            solved.addcmul_(update, (update * gradient).sum(dim=0), value=-1)
        updates.append(solved.mul_((1 + (solved * gradient).sum(dim=0)).rsqrt()))
        diagonal.addcmul_(solved, solved, value=-1)
    return diagonal.clamp_(min=1e-12).div_(DAMPING).float().T.flatten()[:count]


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
