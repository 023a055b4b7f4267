"""The quality of the normals, over 2³⁰ of them."""

import numpy as np
from scipy import stats

from tutee._kernels.random import fill_normal, seed_streams

STREAMS, EACH = 256, 2**22
TAILS, LAGS = np.array([1.0, 3, 4, 5, 5.5]), (1, 16, 32, 2048)


def checks():
    x, previous = np.empty(EACH, np.float32), None
    beyond, bins = np.zeros(len(TAILS)), np.zeros(160)
    moments, products, between = np.zeros(4), np.zeros((2, len(LAGS))), []
    for stream in seed_streams(2026, (), 0, STREAMS):
        fill_normal(stream, x)
        y = x.astype(float)
        centred = y * y - 1
        beyond += [np.count_nonzero(abs(x) > tail) for tail in TAILS]
        bins += np.bincount((16 * y + 80).clip(0, 159).astype(int), minlength=160)
        moments += y.sum(), centred.sum(), y @ centred, centred @ centred
        products += [[z[:-lag] @ z[lag:] for lag in LAGS] for z in (y, centred / 2**0.5)]
        if previous is not None:
            between.append(y @ previous / EACH**0.5)
        previous = y

    n = STREAMS * EACH
    edges = np.concatenate([[-np.inf], np.arange(-79, 80) / 16, [np.inf]])
    p = stats.chisquare(bins, n * np.diff(stats.norm.cdf(edges))).pvalue
    yield f"histogram of 160 bins: p = {p:.2g}", p > 1e-4
    chance = 2 * stats.norm.sf(TAILS)
    scores = {
        f"counts beyond {TAILS.tolist()} deviations": (beyond - n * chance)
        / (n * chance * (1 - chance)) ** 0.5,
        "first four moments": (moments - [0, 0, 0, 2 * n]) / np.sqrt(n * np.array([1, 2, 10, 56])),
        f"correlations of values and of squares at lags {LAGS}": products / n**0.5,
        "correlations between neighbouring streams": np.array(between),
    }
    for name, z in scores.items():
        yield f"{name}: |z| ≤ {abs(z).max():.1f}", abs(z).max() < 4.5
