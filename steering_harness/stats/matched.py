"""The interval that goes with McNemar's exact test, for the difference of two rates on the same pairs."""

from functools import lru_cache

import numpy as np
from scipy.special import betainc, betaincinv

_TAIL = 0.025
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(200)
_HALVINGS = 24


@lru_cache(maxsize=4096)
def melded_interval(up: float, down: float, pairs: float) -> tuple[float, float]:
    """Fay and Lumbard's. It holds from one pair up, and excludes 0 exactly when that test rejects.

    The difference is θ(2β - 1), where θ is the share of pairs that change and β the share of those that rise.
    Each gets the beta distribution behind its Clopper-Pearson limit. The counts may be fractional.
    """
    return _lower_limit(up, down, pairs), -_lower_limit(down, up, pairs)


def _lower_limit(up: float, down: float, pairs: float) -> float:
    changed, same = up + down, pairs - up - down
    if up == 0:
        return -float(betaincinv(changed + 1, same, 1 - _TAIL)) if same > 0 else -1.0
    is_positive = betainc(up, down + 1, 0.5) < _TAIL
    # A positive difference is least where few pairs change, and a negative one where many do.
    shape = (changed, same + 1) if is_positive else (changed + 1, same)
    shares = betaincinv(*shape, (_NODES + 1) / 2) if shape[1] > 0 else np.ones(len(_NODES))
    low, high = (0.0, 1.0) if is_positive else (-1.0, 0.0)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        below = betainc(up, down + 1, np.clip((1 + middle / shares) / 2, 0, 1)) @ _WEIGHTS / 2
        low, high = (middle, high) if below < _TAIL else (low, middle)
    return (low + high) / 2
