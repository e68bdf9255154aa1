"""The dictionary's figure on a public set, which may not get worse. It needs ODDWATCH_DATA."""

from oddwatch.edge.training import AnalysisDictionary
from tests import data
from tests.benchmarks.dictionary import faces

__test__ = data.DATA is not None


def test_ar_faces():
    train, test = faces()
    fitted = AnalysisDictionary().fit(*train)
    assert fitted.converged_
    assert fitted.score(*test) >= 0.92
