from hypothesis import given
from hypothesis import strategies as st

from scalestudy.tasks.images.threads import in_order


@given(st.lists(st.integers(0, 1000), max_size=300), st.integers(1, 4))
def test_every_result_comes_once_and_in_the_order_of_its_item(items, threads):
    assert list(in_order(lambda item: 2 * item, items, threads)) == [2 * item for item in items]


def test_the_work_runs_only_a_little_ahead_of_its_reader():
    started = []
    results = in_order(started.append, range(100_000), threads=2)
    next(results)
    results.close()
    assert 0 < len(started) < 200
