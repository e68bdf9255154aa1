"""Sparse combinations as their equations have them: float64, one sample and one H_i at a time."""

import numpy as np


def residual_maps(bases):
    """H_i = S_i (S_i'S_i)^-1 S_i' - I."""
    return np.array(
        [S @ np.linalg.inv(S.T @ S) @ S.T - np.eye(len(S)) for S in np.asarray(bases, np.float64)]
    )


def errors(H, X):
    """E_i = ||H_i x||^2."""
    return np.array([[np.sum((H_i @ x) ** 2) for H_i in H] for x in np.asarray(X, np.float64)])


def published_scores(H, tau, mu, X):
    """Return the scores and the final tau under the published rule."""
    tau, scores = np.array(tau, np.float64), []
    for E in errors(H, X):
        e = (1 - tau / tau.sum()) * E
        scores.append(e.min())
        if e.min() <= mu:
            tau[e.argmin()] += 1
    return np.array(scores), tau


def bounded_scores(H, trained, mu, X, *, threshold, max_weight=0.5, reach=1.0, memory=4.0):
    """Return the scores and the final tau with weights that are bounded and fade."""
    tau, scores = np.array(trained, np.float64), []
    for E in errors(H, X):
        w = max_weight * tau / tau.sum()
        e = E - w * np.clip(3 * (reach * threshold - E), 0, E)
        scores.append(e.min())
        if e.min() <= mu:
            tau[e.argmin()] += 1
            if np.sum(tau - trained) >= memory * np.sum(trained):
                tau = trained + (tau - trained) / 2
    return np.array(scores), tau


def member_counts(H, X, lam):
    """Return how many samples each round covers, of those that no earlier round did."""
    counts = np.zeros(len(H))
    for E in errors(H, X):
        if (lam > E).any():
            counts[np.argmax(lam > E)] += 1
    return counts
