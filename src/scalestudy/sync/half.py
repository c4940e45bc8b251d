"""`sync: fp16`: half-precision gradients on the wire."""

from scalestudy.sync.worker_view import Worker


class Half:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker

    def step(self, lr: float) -> None:
        self.worker.backward()
        self.worker.average(self.worker.gradients, wire="float16")
        self.worker.update(lr)
