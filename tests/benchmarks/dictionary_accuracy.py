"""`AnalysisDictionary` on a standard table, beside simpler classifiers. It needs ODDWATCH_DATA."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

from oddwatch.edge.training import AnalysisDictionary
from oddwatch.edge.training.dictionary import unit_rows
from oddwatch.edge.training.dictionary_solver import DictionaryParams, discriminants
from tests.benchmarks.dictionary import faces
from tests.benchmarks.timing import Row
from tests.data import DATA


def first_step_alone(train, test):
    X, unseen = unit_rows(train[0]), unit_rows(test[0])
    X, unseen = X - X.mean(axis=0), unseen - X.mean(axis=0)
    ridge = DictionaryParams.ridge * np.square(X).sum() / X.shape[1]
    Omega = discriminants(X.T, np.unique(train[1], return_inverse=True)[1], ridge, None)
    return KNeighborsClassifier(1, metric="cosine").fit(X @ Omega, train[1]).score(unseen @ Omega, test[1])


def run():
    if not DATA:
        return
    peers = {
        "alpha = 0.05": AnalysisDictionary(alpha=0.05),
        "nearest neighbour": KNeighborsClassifier(1),
        "LDA": LinearDiscriminantAnalysis(),
        "linear SVM": LinearSVC(C=10, random_state=0),
    }
    for share in 0, 0.1, 0.2:
        train, test = faces(share)
        ours = AnalysisDictionary().fit(*train).score(*test)
        theirs = {"Omega alone": first_step_alone(train, test)}
        for name, peer in peers.items():
            theirs[name] = make_pipeline(Normalizer(), peer).fit(*train).score(*test)
        measured = f"{ours:.3f} ({', '.join(f'{name}: {value:.3f}' for name, value in theirs.items())})"
        what = f"Accuracy on ar-faces, {share:.0%} of training entries corrupted"
        yield Row(what, "reported", measured) if share else Row(what, "0.92", measured, ours >= 0.92)
