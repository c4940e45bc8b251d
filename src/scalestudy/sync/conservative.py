"""`sync: conservative` (Li et al. 2014): each worker takes several steps on its batch, and the weights are averaged.

The steps minimise the batch's loss + (penalty / 2) x the squared distance from the weights that they started at.
"""

from scalestudy.sync.worker_view import Worker


class Conservative:
    def __init__(self, worker: Worker, inner_steps: int, penalty: float) -> None:
        self.worker, self.inner_steps, self.penalty = worker, inner_steps, penalty

    def step(self, lr: float) -> None:
        worker = self.worker
        starting_weights = worker.weights * 1  # This copies an array of either engine.
        for inner_step in range(self.inner_steps):
            worker.backward()
            if inner_step > 0:
                worker.gradients += (worker.weights - starting_weights) * self.penalty
            worker.update(lr)
        worker.average(worker.weights)
