import numpy as np
import pytest
import upworthy_prior

import liftwise as lw

pytestmark = pytest.mark.public_data


def test_a_prior_from_earlier_tests_predicts_later_ones_better(public_data):
    _, scores = upworthy_prior.judge(public_data, every=2)
    for name in "squared error of gaps", "log loss of held-out clicks, a test":
        gain = scores[name][0] - scores[name][1]
        assert gain.mean() > 5 * gain.std() / np.sqrt(len(gain))
    flat, learned = scores["leader's predicted gap"].mean(axis=1)
    delivered = scores["leader's delivered gap"][0].mean()
    assert learned == pytest.approx(delivered, rel=0.15)
    assert flat > 1.5 * delivered


def test_all_the_tests_in_the_file_give_much_the_same_prior(public_data):
    columns = {"test": "clickability_test_id", "arm": "arm", "count": "impressions"}
    learned = lw.learn_prior(
        lw.analyze_many(public_data / "upworthy.csv", metrics=[lw.Binary("clicks")], **columns)
    )
    assert learned.tests + learned.invalid + learned.too_small == 4873
    earlier, _ = upworthy_prior.read_tests(public_data)
    expected = lw.learn_prior([lw.BinaryTotals(*test) for test in earlier]).prior.scale
    assert learned.prior.scale == pytest.approx(expected, rel=0.1)
