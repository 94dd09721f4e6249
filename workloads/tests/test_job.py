"""Building and warming up a job."""

import pytest
import stand_ins

from gpuwarden_workloads.job import Context, Job, build, require_finite, warm_up


def test_a_builder_gets_the_context() -> None:
    assert build(stand_ins.entry("training"), Context(seed=12)).layers == 12


def test_a_misspelt_parameter_is_refused() -> None:
    with pytest.raises(TypeError, match="bacth"):
        build(stand_ins.entry("training", bacth=8), Context(seed=0))


def test_warming_up_takes_the_steps_that_the_job_asks_for() -> None:
    steps = []
    warm_up(Job(lambda: steps.append(1), warm_up_steps=5), Context(seed=0))
    assert len(steps) == 5


@pytest.mark.parametrize("value", ["nan", "inf", "-inf"])
def test_a_run_that_diverges_does_not_count(value: str) -> None:
    assert require_finite(2, "loss") == 2.0
    with pytest.raises(FloatingPointError, match=f"the loss became {value}"):
        require_finite(float(value), "loss")
