"""Fitting a weighted extreme learning machine: beta in closed form, and C and the width by trial."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from threadpoolctl import threadpool_limits

from oddwatch.edge.arrays import checked_samples
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Doubles
from oddwatch.edge.tracks.elm import ELM

Flags = NDArray[np.bool_]

C_CHOICES = 10.0 ** np.arange(0, 5.5, 0.5)
WIDTH_CHOICES = 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0
_PLAIN_C, _PLAIN_WIDTH = 1000.0, 1.0  # For a class of one sample, which cannot be held out.
_FOLDS, _TRIAL_ROWS = 5, 1000  # Trials use at most this many rows of each class.
_CHUNK = 1024


@dataclass(eq=False, repr=False)
class ELMParams:
    """How to train. `WeightedELM` describes each setting."""

    n_nodes: int = 256
    activation: Literal["gaussian", "sigmoid"] = "gaussian"
    _: KW_ONLY
    C: float | None = None
    width: float | None = None
    weighted: bool = True
    random_state: int | None = 0

    def check(self) -> None:
        """Refuse settings that are out of range. scikit-learn wants that done when fitting."""
        if not isinstance(self.n_nodes, int | np.integer) or self.n_nodes < 1:
            raise InputError(f"n_nodes must be a whole number of at least 1, got {self.n_nodes!r}")
        for name in ("C", "width"):
            if (value := getattr(self, name)) is not None and not 0 < value < np.inf:
                raise InputError(f"{name} must be above 0, got {value!r}")
        if self.activation not in ("gaussian", "sigmoid"):
            raise InputError(f"activation must be 'gaussian' or 'sigmoid', got {self.activation!r}")


def fit_elm(X: ArrayLike, strange: ArrayLike, **settings: Any) -> ELM:
    """Learn to tell the rows of X (n, p) marked in `strange` (n,). `settings` are those of `ELMParams`."""
    return learn(X, strange, ELMParams(**settings))[0]


def learn(X: ArrayLike, strange: ArrayLike, params: ELMParams) -> tuple[ELM, ELMParams]:
    """Return the model, and the params with the C and the width that it was trained with."""
    params.check()
    rows, flags = checked_samples(X, np.float32, strange), np.asarray(strange, bool)
    if flags.all() or not flags.any():
        raise InputError("the samples are all of one class; give both normal and strange ones")
    rng = np.random.default_rng(params.random_state)
    # The number of threads would change the rounding.
    with threadpool_limits(1, "blas"):
        if params.C is None or params.width is None:
            params = _cross_validate(rows, flags, params, rng)
        layer = _layer(rows, flags, params, rng)
        return solve(layer, rows, flags, _weights(flags, params), params.C or _PLAIN_C), params


def hidden(layer: ELM, X: NDArray[Any], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return H, (n, L), for X (n, p)."""
    Z, nodes = (np.asarray(X, dtype) - layer.centre) * layer.scale, layer.nodes.astype(dtype)
    if layer.offsets is not None:
        return np.asarray(0.5 + 0.5 * np.tanh((Z @ nodes.T + layer.offsets) / 2))
    # One product gives -||z - node||^2.
    left = np.column_stack([Z, np.einsum("ij,ij->i", Z, Z), np.ones(len(Z), dtype)])
    right = np.vstack([2 * nodes.T, -np.ones(len(nodes), dtype), -np.einsum("ij,ij->i", nodes, nodes)])
    H: NDArray[Any] = left @ right
    # Anything smaller adds nothing, and its products would be slow denormals.
    np.exp(np.clip(H, -25, 0, out=H), out=H)
    return H


def solve(layer: ELM, X: NDArray[Any], strange: Flags, weights: Doubles, C: float) -> ELM:
    """Return `layer` with the beta that minimises ||beta||^2 / C plus the weighted squared errors."""
    if len(X) < len(layer.nodes):
        H, targets = hidden(layer, X), _targets(layer, strange)
        beta = H.T @ np.linalg.solve(np.eye(len(X)) / C + weights[:, None] * (H @ H.T), weights * targets)
    else:
        gram, moment = _moments(layer, X, strange, weights, C)
        beta = np.linalg.solve(np.eye(len(gram)) / C + gram, moment)
    return replace(layer, beta=beta.astype(np.float32))


def pick(rows: NDArray[Any], most: int, rng: np.random.Generator) -> NDArray[Any]:
    """Return at most so many of the rows, in random order."""
    return rows[rng.choice(len(rows), min(len(rows), most), replace=False)]


def _targets(layer: ELM, strange: Flags) -> Doubles:
    return np.where(strange, 1.0, -1.0) - layer.bias


def _weights(strange: Flags, params: ELMParams) -> Doubles:
    """Return the diagonal of W. It adds up to 2 either way, so that C means the same."""
    sizes = np.where(strange, strange.sum(), (~strange).sum())
    return 1 / sizes if params.weighted else np.full(len(strange), 2 / len(strange))


def _moments(
    layer: ELM, X: NDArray[Any], strange: Flags, weights: Doubles, C: float
) -> tuple[Doubles, Doubles]:
    """Return H'WH and H'WT, holding only a chunk of H at a time."""
    count = len(layer.nodes)
    # Single precision is twice as fast, and will do while the ridge dwarfs its rounding.
    dtype: Any = np.float32 if C * count < 3e5 else np.float64
    gram, moment = np.zeros((count, count)), np.zeros(count)
    for at in range(0, len(X), _CHUNK):
        chunk = slice(at, at + _CHUNK)
        H, roots = hidden(layer, X[chunk], dtype), np.sqrt(weights[chunk]).astype(dtype)
        H *= roots[:, None]
        gram += H.T @ H
        moment += (roots * _targets(layer, strange[chunk])).astype(dtype) @ H
    return gram, moment


def _layer(X: NDArray[Any], strange: Flags, params: ELMParams, rng: np.random.Generator) -> ELM:
    """Draw the hidden layer. Its beta is 0."""
    count, p = params.n_nodes, X.shape[1]
    sample = pick(X, 4 * _TRIAL_ROWS, rng).astype(np.float64)
    centre, spread = sample.mean(axis=0), sample.std(axis=0)
    scale = 1 / (np.where(spread > 1e-20, spread, 1) * np.sqrt(p) * (params.width or _PLAIN_WIDTH))
    arrays: dict[str, Any] = {"centre": centre, "scale": scale}
    if params.activation == "sigmoid":
        arrays |= {"nodes": rng.normal(0, 2, (count, p)), "offsets": rng.normal(0, 1, count)}
        return ELM(**arrays, beta=np.zeros(count, np.float32))
    rare = pick(np.flatnonzero(strange), count // 4, rng)
    usual = pick(np.flatnonzero(~strange), count - len(rare), rng)
    nodes = (X[np.concatenate([usual, rare])] - centre) * scale
    return ELM(**arrays, nodes=nodes, beta=np.zeros(len(nodes), np.float32), bias=1.0, usual=len(usual))


def _cross_validate(
    X: NDArray[Any], strange: Flags, params: ELMParams, rng: np.random.Generator
) -> ELMParams:
    """Fill in whichever of C and the width is unset with the choice that errs least on held-out rows."""
    classes = [pick(np.flatnonzero(strange == flag), _TRIAL_ROWS, rng) for flag in (False, True)]
    folds = min(_FOLDS, *map(len, classes))
    if folds < 2:
        return replace(params, C=params.C or _PLAIN_C, width=params.width or _PLAIN_WIDTH)
    # Each row of a trial stands for its share of its class.
    weights = _weights(strange, params) * np.where(
        strange, strange.sum() / len(classes[1]), (~strange).sum() / len(classes[0])
    )
    chosen = np.concatenate(classes)
    X, strange, weights = X[chosen], strange[chosen], weights[chosen]
    Cs = C_CHOICES if params.C is None else np.array([params.C])
    widths = WIDTH_CHOICES if params.width is None else (params.width,)
    losses, freedoms = np.zeros((2, len(widths), len(Cs)))
    for fold in range(folds):
        held = np.arange(len(X)) % folds == fold
        seed = rng.integers(2**32)
        for loss, freedom, width in zip(losses, freedoms, widths, strict=True):
            layer = _layer(
                X[~held], strange[~held], replace(params, width=width), np.random.default_rng(seed)
            )
            gram, moment = _moments(
                layer, X[~held], strange[~held], weights[~held] * folds / (folds - 1), Cs[-1]
            )
            values, vectors = np.linalg.eigh(gram)
            shrink = 1 / (np.maximum(values, 0)[:, None] + 1 / Cs)
            betas = vectors @ ((moment @ vectors)[:, None] * shrink)
            freedom += values @ shrink / folds
            margins = (hidden(layer, X[held]) @ betas + layer.bias) * np.where(strange[held], 1, -1)[:, None]
            # A bounded squared error, since with few strays a count of errors is full of ties.
            loss += weights[held] @ np.square(np.clip(1 - margins, 0, 2))
    if params.activation == "sigmoid":
        # A few strays make the trials noisy, so the simpler of two close fits wins. Gaussian nodes are
        # exempt: they need their degrees of freedom to outline the normal class.
        losses *= 1 + 0.5 * freedoms / min(map(len, classes))
    best_width, best_C = np.unravel_index(losses.argmin(), losses.shape)
    return replace(params, C=float(Cs[best_C]), width=widths[best_width])
