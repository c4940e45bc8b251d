import threading
from types import SimpleNamespace

import numpy as np
from support import LEARN, cells_of

from scalestudy.tasks.images.loading import ImageLoader
from scalestudy.training.data_rank import DataRank
from scalestudy.training.feed import Prefetch, split_feed
from scalestudy.training.schedule import Schedule


def test_the_next_batch_loads_while_a_step_trains_but_not_during_a_validation():
    loaded, by = [threading.Event() for _ in range(4)], {}

    def load(step):
        by[step] = threading.current_thread()
        loaded[step].set()
        return step

    feed = Prefetch(load, pauses={2, 3})
    assert feed(0) == 0
    assert loaded[1].wait(60)
    assert (feed(1), feed(2)) == (1, 2)
    assert [thread is threading.current_thread() for thread in by.values()] == [True, False, True]


class Ten(SimpleNamespace):
    def __len__(self):
        return 10


def test_ten_records_give_four_workers_equal_steps_and_each_record_its_turn():
    _, cell = cells_of(LEARN | {"devices": 4, "batch": 4, "epochs": 8, "image_size": 1})
    split = ImageLoader(Ten(pixels=np.zeros((10, 1, 1, 1)), labels=np.arange(10), mean=0, std=1), cell)
    schedule, replica = Schedule(cell, 10), SimpleNamespace(place=lambda batch: batch.labels)
    feeds = [split_feed(schedule, DataRank.of(cell, rank), split, replica, lambda: None) for rank in range(4)]
    seen = np.array([[feed(step)[0][0]() for step in range(schedule.steps)] for feed in feeds])
    assert (seen.shape, np.bincount(seen.ravel()).tolist()) == ((4, 5, 4), [8] * 10)
