"""The trajectory method's accuracy: the source's experiment, and with ODDWATCH_DATA the public sets."""

import warnings

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.training import WeightedELM
from oddwatch.edge.training.tracks import fit_tracks
from tests.benchmarks.timing import Row
from tests.data import DATA
from tests.walks import as_tracks, clusters

TABLES = {"yeast3": 0.92, "yeast4": 0.84, "glass4": 0.92, "ecoli3": 0.87}
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def rates(flagged, strange):
    """Return the share of strays found, the share of normal samples flagged, and the G-mean."""
    found, false = flagged[strange].mean(), flagged[~strange].mean()
    return found, false, np.sqrt(found * (1 - false))


def contest(seed):
    (X, y), (unseen, strange) = clusters(seed)
    network = make_pipeline(StandardScaler(), MLPClassifier(solver="lbfgs", random_state=seed))
    svdd = make_pipeline(StandardScaler(), OneClassSVM(nu=0.01)).fit(X[~y])
    with warnings.catch_warnings(action="ignore"):
        flagged = {
            "weighted ELM": WeightedELM().fit(X, y).predict(unseen),
            "unweighted ELM": WeightedELM(weighted=False).fit(X, y).predict(unseen),
            "SVDD": svdd.predict(unseen) < 0,
            "back-propagation": network.fit(X, y).predict(unseen),
            "`fit_tracks` without labels": fit_tracks(as_tracks(X)).score(as_tracks(unseen)) >= 1,
        }
    return {name: rates(flags, strange) for name, flags in flagged.items()}


def experiment(seeds=100):
    runs = [contest(seed) for seed in range(seeds)]
    means = {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}
    best_peer = max(means[name][2] for name in ("unweighted ELM", "SVDD", "back-propagation"))
    for name, (found, false, g_mean) in means.items():
        what = f"Five clusters and 10 strays, {seeds} seeds: {name}"
        measured = f"{found:.1%} found; {false:.2%} flagged; G-mean {g_mean:.4f}"
        if name == "weighted ELM":
            met = found >= 0.95 and false <= 0.01 and g_mean > best_peer
            yield Row(what, "95%; 1%; above the next three", measured, met)
        else:
            yield Row(what, "reported", measured)


def casia(*, labelled, **options):
    """Return the mean AUC of the folds, then `rates`. Without labels the strays stay in the training set."""
    rows = np.loadtxt(DATA / "tracks/casia.csv", delimiter=",", skiprows=1)
    starts = np.unique(rows[:, 0], return_index=True)[1]
    tracks, strange = np.split(rows[:, 1:4], starts[1:]), rows[starts, 4] > 0
    scores, areas = np.empty(len(tracks)), []
    for seen, unseen in FOLDS.split(strange, strange):
        model = fit_tracks(Tracks.of(tracks[i] for i in seen), strange[seen] if labelled else None, **options)
        scores[unseen] = model.score(Tracks.of(tracks[i] for i in unseen))
        areas.append(roc_auc_score(strange[unseen], scores[unseen]))
    return np.mean(areas), *rates(scores >= 1, strange)


def table_g_mean(name, shuffles=5, **settings):
    """Return the mean over several shuffles, since a single one is at the mercy of a few rare samples."""
    rows = np.loadtxt(DATA / f"tables/{name}.csv", delimiter=",", skiprows=1)
    X, rare = rows[:, :-1], rows[:, -1] > 0
    splits = (StratifiedKFold(5, shuffle=True, random_state=seed) for seed in range(shuffles))
    return np.mean(
        [rates(cross_val_predict(WeightedELM(**settings), X, rare, cv=cv), rare)[2] for cv in splits]
    )


def public_sets():
    for isomap in (False, True):
        for labelled in (True, False):
            area, found, false, _ = casia(labelled=labelled, isomap=isomap)
            what = f"casia, 5-fold, {'with' if labelled else 'without'} labels{', Isomap' if isomap else ''}"
            measured = f"AUC {area:.3f}; {found:.0%} found; {false:.1%} flagged"
            yield Row(what, "reported" if isomap else "AUC 0.93", measured, isomap or area >= 0.93)
    for name, target in TABLES.items():
        for activation in ("sigmoid", "gaussian"):
            g_mean = table_g_mean(name, activation=activation)
            what = f"{name}, 5 times 5-fold, {activation} nodes"
            yield Row(what, f"G-mean {target}", f"{g_mean:.3f}", g_mean >= target)


def run():
    yield from experiment()
    if DATA:
        yield from public_sets()
