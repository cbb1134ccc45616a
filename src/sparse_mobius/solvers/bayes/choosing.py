"""Choose the masks whose values would teach the process most."""

import torch

from sparse_mobius.arrays import Masks
from sparse_mobius.solvers.bayes.kernel import Points
from sparse_mobius.solvers.bayes.posterior import Posterior
from sparse_mobius.solvers.bayes.tensors import as_signs, own_modes

POOL = 2048
SATURATION_NOISE = 0.3


@own_modes()
def most_telling(posterior: Posterior, pool: Masks, count: int, device: str) -> Masks:
    """Greedily, the masks of the pool that most reduce the predicted variance of f over the pool."""
    belief = posterior.believe(Points(as_signs(pool, device)))
    covariance = posterior.kernel.between(belief.embedding, belief.embedding)
    covariance.addmm_(belief.whitened.T, belief.whitened, alpha=-1)
    noise = belief.embedding.noise
    steepness = posterior.warp.expect(belief.mean, belief.variance + noise)[1].square()
    steepness /= steepness.mean()
    # Where f is saturated, a call says little of the latent value.
    noise = noise + SATURATION_NOISE * belief.variance.mean() / (steepness + 0.02)

    variance, gain = covariance.diagonal().clone(), covariance.square() @ steepness
    updates = covariance.new_zeros(min(count, len(pool)), len(pool))
    taken = torch.zeros_like(gain, dtype=torch.bool)
    for step in range(len(updates)):
        # What a mask says of itself alone is of no use on the others.
        worth = (gain - steepness * variance.square()) / (variance.clamp(min=0) + noise)
        best = worth.masked_fill(taken, -torch.inf).argmax()
        earlier = updates[:step]
        update = (covariance[best] - earlier[:, best] @ earlier) / (
            variance[best].clamp(min=0) + noise[best]
        ).sqrt()
        weighted = steepness * update
        gain += update * (
            update * (update @ weighted) - 2 * (covariance @ weighted - (earlier @ weighted) @ earlier)
        )
        variance -= update.square()
        updates[step], taken[best] = update, True
    return pool[taken.cpu().numpy()]
