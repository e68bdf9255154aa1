import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from oddwatch.edge.training import evaluation


def evaluate(passages):
    return evaluation.evaluate(iter(passages))[0]


def recording(scores, events=(), intervals=()):
    scores = np.array(scores, float)
    return evaluation.Passage(np.arange(len(scores)) * 0.1, scores, ~np.isnan(scores), events, intervals)


@pytest.mark.parametrize("seed", range(5))
def test_auc_is_the_share_of_pairs_in_the_right_order_over_all_clips(seed):
    scores = np.random.default_rng(seed).integers(0, 6, 60).astype(float)
    scores[[0, 1, 10]] = np.nan
    figures = evaluate([recording(scores[:30], intervals=[(10, 19)]), recording(scores[30:])])
    filled = np.nan_to_num(scores)
    odd, normal = filled[10:20, None], np.delete(filled, np.s_[10:20])
    assert figures.frame_auc == pytest.approx(np.mean((odd > normal) + 0.5 * (odd == normal)))
    assert figures.health_ok == pytest.approx(57 / 60)


@pytest.mark.parametrize(
    ("scores", "rate"),
    [([0, 1, 2, 3, 4, 5, 6, 7], 0), ([1] * 8, 0.5), ([0, 1, 2, 4, 3, 5, 6, 7], 0.25), (range(8, 0, -1), 1)],
)
def test_equal_error_rate(scores, rate):
    assert evaluate([recording(scores, intervals=[(4, 7)])]).equal_error_rate == pytest.approx(rate)


def test_one_shared_frame_is_an_overlap_and_a_neighbouring_frame_is_not():
    events = [(0.1, 0.3), (0.7, 0.9), (1.5, 1.6)]
    figures = evaluate([recording([0] * 20, events, [(3, 5), (10, 14)])])
    assert (figures.events_caught, figures.intervals, figures.false_events, figures.events) == (1, 2, 2, 3)
    assert figures.time_in_alarm == pytest.approx(7 / 12)


def test_an_alarm_that_never_ends_shows_in_the_time_in_alarm():
    figures = evaluate([recording([2] * 20, [(0, 1.9), (0.5, 1.0)], [(3, 5), (10, 14)])])
    assert (figures.events_caught, figures.false_events, figures.time_in_alarm) == (2, 0, 1)


def test_figures_that_need_both_classes_are_none():
    normal = evaluate([recording([0, 1, 2], [(0.2, 0.2)])])
    assert (normal.frame_auc, normal.equal_error_rate, normal.false_events) == (None, None, 1)
    assert evaluate([recording([0, 1], intervals=[(0, 1)])]).time_in_alarm is None


def test_counting_by_score_keeps_the_area_and_the_threshold():
    scores = np.random.default_rng(0).exponential(0.5, 20_000) * np.repeat([2, 1], [2000, 18_000])
    scores[-4:] = 1, 0.99999, 1e30, -0.0
    figures, curve = evaluation.evaluate([recording(scores, intervals=[(0, 1999)])])
    assert figures.frame_auc == pytest.approx(roc_auc_score(np.arange(20_000) < 2000, scores), abs=1e-5)
    assert curve.at(1) == pytest.approx(((scores[2000:] >= 1).mean(), (scores[:2000] >= 1).mean()))
