"""The weighted extreme learning machine and a track's features, literally and in float64."""

import numpy as np


def hidden(X, centre, scale, nodes, offsets=None):
    Z, nodes = (np.asarray(X, float) - centre) * scale, np.asarray(nodes, float)
    if offsets is None:
        return np.array([np.exp(-((z - nodes) ** 2).sum(axis=1)) for z in Z])
    return np.array([1 / (1 + np.exp(-(nodes @ z + offsets))) for z in Z])


def weights(strange):
    return np.diag([1 / np.sum(strange == label) for label in strange])


def beta_for_many_samples(H, W, T, C):
    return np.linalg.inv(np.eye(H.shape[1]) / C + H.T @ W @ H) @ H.T @ W @ T


def beta_for_few_samples(H, W, T, C):
    return H.T @ np.linalg.inv(np.eye(len(H)) / C + W @ H @ H.T) @ W @ T


def whole_features(track):
    time, x, y = track.T
    at = np.linspace(time[0], time[-1], 16)
    return np.r_[np.interp(at, time, x), np.interp(at, time, y), np.log(time[-1] - time[0])]


def window_features(track, window_s, still):
    time, x, y = track.T
    start = max(time[0], time[-1] - window_s)
    fine = np.interp(np.linspace(start, time[-1], 32), time, x + 1j * y)
    kept = [fine[0]]
    for i in range(1, 31):
        if abs((point := fine[i - 1 : i + 2].mean()) - kept[-1]) >= still:
            kept.append(point)
    kept.append(fine[-1])
    along = np.r_[0, np.cumsum(np.abs(np.diff(kept)))]
    path = np.interp(np.linspace(0, along[-1], 16), along, kept)
    return np.r_[path.real, path.imag, np.log(time[-1] - start)]
