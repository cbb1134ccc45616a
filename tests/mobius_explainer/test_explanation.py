import pickle
from dataclasses import replace

import pytest

from explained import demo


def test_refine_says_when_there_is_no_model():
    with pytest.raises(ValueError, match="no model to call"):
        demo().refine(10)


def test_an_explanation_goes_to_another_process_without_its_model():
    sent = pickle.loads(pickle.dumps(replace(demo(), resume=lambda *_: None)))
    assert sent.resume is None
    assert sent.spectrum == demo().spectrum


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda e: e.refine(0), "more_calls"),
        (lambda e: e.refine(10, target_r2=90), "target_r2"),
        (lambda e: e.table(-1), "max_display"),
        (lambda e: e.plot_orders(2.5), "max_display"),
        (lambda e: e.to_html(10**6), "at most 300"),
        (lambda e: e.shapley_intervals(90), "level"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(demo())
