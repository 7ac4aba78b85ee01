"""Problems on the unit cube whose probability of failure is 1e-4 by construction."""

import math

import numpy as np
from scipy.special import ndtri

from gkjax.core.rare_events import Endings, estimate_probability

ANSWER = 1e-4


def corner(points, rng):
    """A simplex in one corner of four axes, whose volume is side^4 / 4!."""
    return (ANSWER * math.factorial(4)) ** 0.25 - points[:, :4].sum(axis=1)


def two_corners(points, rng):
    """Two opposite simplices of three axes, with four fifths and one fifth of the volume."""
    total = points[:, :3].sum(axis=1)
    return np.maximum((0.8 * ANSWER * 6) ** (1 / 3) - total, (0.2 * ANSWER * 6) ** (1 / 3) - (3 - total))


def chaotic(points, rng):
    """A standard normal. Three axes give four fifths of its variance, and an unseen draw the rest."""
    seen = ndtri(points[:, :3]).sum(axis=1) / math.sqrt(3)
    return math.sqrt(0.8) * seen + math.sqrt(0.2) * rng.normal(size=len(points)) + ndtri(ANSWER)


PROBLEMS = {problem.__name__: problem for problem in (corner, two_corners, chaotic)}


def estimate(name, seed, axes=8, **keys):
    rng = np.random.default_rng([seed, 9])

    def simulate(points, weights):
        excess = PROBLEMS[name](points, rng)
        return Endings(excess > 0, excess)

    return estimate_probability(
        simulate, axes, **{"method": "auto", "most": 20_000, "precision": 0.15, "seed": seed} | keys
    )
