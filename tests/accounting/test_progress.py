from types import SimpleNamespace

import pytest

from cbmbench.accounting import usage
from cbmbench.accounting.pace import Pace, run_seconds_left


def test_the_time_left_leaves_out_loading_and_cached_work():
    pace = Pace()
    reports = [(0, 0), (0, 100), (50, 101), (60, 111), (60, 121)]
    assert [pace.seconds_left("judge", done, 100, now) for done, now in reports] == [None, None, None, 40, 80]


@pytest.mark.parametrize("following", [("embed", 30, 100), ("judge", 30, 200), ("judge", 5, 100)])
def test_another_step_does_not_inherit_the_rate(following):
    pace = Pace()
    pace.seconds_left("judge", 10, 100, 0)
    assert pace.seconds_left("judge", 20, 100, 1) == 8
    assert pace.seconds_left(*following, 2) is None


def test_progress_shows_the_minutes_left(monkeypatch, caplog):
    tracker, times = usage.Tracker(title="tbm on sst2", spend=lambda: "$0"), iter([1e9, 1e9 + 30])
    monkeypatch.setattr(usage, "time", SimpleNamespace(monotonic=lambda: next(times)))
    caplog.set_level("INFO", usage.log.name)
    tracker.progress("annotate", 100, 1200)
    tracker.progress("annotate", 200, 1200)
    assert caplog.messages == [
        "tbm on sst2: annotate 100/1,200; so far $0",
        "tbm on sst2: annotate 200/1,200, about 5 min left in this step; so far $0",
    ]


def test_a_cell_to_come_takes_as_long_as_its_methods_finished_ones():
    methods = ["tbm", "probe", "tbm", "probe", "setfit"]
    assert run_seconds_left(methods, []) == 0
    assert run_seconds_left(methods, [100, 2]) == 100 + 2 + 51
