"""A figure by which a trained model is judged, and the direction in which it is better."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str  # Its score on the validation split is called val_<name>, and that on the test split test_<name>.
    higher_is_better: bool

    def reaches(self, score: float, target: float) -> bool:
        """Whether the score is at least as good as the target. NaN never is."""
        return score >= target if self.higher_is_better else score <= target


# A learning curve has a place for these two. Every task has the loss; a task without an accuracy leaves that NaN.
LOSS = Metric("loss", higher_is_better=False)
ACCURACY = Metric("accuracy", higher_is_better=True)
