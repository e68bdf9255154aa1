"""The low-rank analysis dictionary as its equations read, with n by n matrices. Samples are columns."""

import numpy as np
from scipy.linalg import eigh, solve_sylvester


def soft(M, by):
    return np.sign(M) * np.maximum(np.abs(M) - by, 0)


def solve(X, y, alpha=1.0, lam=0.8, eta=1.5, ridge=0.15, max_iter=200):
    """Return Omega, Z, E and the number of iterations."""
    m, n = X.shape
    same = y[:, None] == y
    one, Hb, Ht = np.eye(n), same / same.sum(axis=1), np.full((n, n), 1 / n)
    P = 2 * lam * ((1 + eta) * one - 2 * Hb + Ht)
    inverse, stiffness = np.linalg.inv(P), one + X.T @ X
    padding = ridge * np.trace(X @ X.T) / np.linalg.matrix_rank(X) * np.eye(m)
    Z, Y2, E, Y1 = np.zeros((n, n)), np.zeros((n, n)), np.zeros((m, n)), np.zeros((m, n))
    R, mu, iterations = X, 0.1, 0
    while iterations < max_iter:
        Sw, Sb = R @ (one - Hb) @ R.T, R @ (Hb - Ht) @ R.T
        vectors = eigh(Sw - Sb + eta * R @ R.T + (1 + eta) * padding, R @ R.T + padding)[1]
        Omega = vectors[:, : len(set(y)) - 1]
        U, s, Vt = np.linalg.svd(Z + Y2 / mu)
        J = U * soft(s, 1 / mu) @ Vt
        right = J + X.T @ (X - E) + (X.T @ Y1 - Y2) / mu
        Z = solve_sylvester(
            np.linalg.solve(stiffness, X.T @ Omega @ Omega.T @ X),
            mu * inverse,
            mu * np.linalg.solve(stiffness, right) @ inverse,
        )
        R = X @ Z
        E = soft(X - R + Y1 / mu, alpha / mu)
        Y1, Y2 = Y1 + mu * (X - R - E), Y2 + mu * (Z - J)
        mu, iterations = min(1.3 * mu, 1e10), iterations + 1
        if max(np.sum((X - R - E) ** 2), np.sum((Z - J) ** 2)) < 1e-8:
            break
    return Omega, Z, E, iterations


def nearest(x, model):
    """Return the class index and the distance of one sample."""
    x = np.asarray(x, np.float64)
    z = x / (np.linalg.norm(x) or 1) - model.centre
    code = np.append(z @ model.Omega, model.lift)
    known = [np.append(row, model.lift) for row in model.gallery.astype(np.float64)]
    label = model.labels[np.argmax([code @ row / np.linalg.norm(row) for row in known])]
    metric = np.eye(len(z)) - model.variation.astype(np.float64) @ model.variation.T
    return label, np.sqrt(max(2 - 2 * z @ model.prototypes[label] / np.sqrt(z @ metric @ z), 0))
