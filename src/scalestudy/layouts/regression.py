"""Fits a formula to measured figures, and follows its errors from run to run.

    log figure = log formula(parameters) + stray + noise

The stray is a Gaussian process whose correlation falls exponentially with the distance between two runs. A prediction
thus starts from the nearest measured runs, and the formula says only what changes from there. How fast the stray
changes in each way is learnt too, by the marginal likelihood (Rasmussen and Williams 2006, chapters 2.7 and 5).
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import least_squares, minimize
from threadpoolctl import ThreadpoolController

from scalestudy.layouts.figures import Figures, Floats
from scalestudy.layouts.likeness import WANDERS, apart, are_twins, distances

Formula = Callable[[Floats, Figures], Floats]  # From draws of standard normal parameters, to logarithms.

DRAWS = 200
_FREEDOM = 4  # Of Student's t. Errors have heavy tails.
_FIRST_ERRORS = (0.25, 0.06)  # How well a formula is taken to fit, before the stray is known.
_STRAY, _STRAY_SPREAD = 0.15, 0.4
_NOISE, _NOISE_SPREAD = 0.01, 0.8
_WANDER_SPREAD = 0.6
_MOST_FOR_WANDERS = 400  # Runs. More would only take longer.
_ROUNDS = 2
_OUTLIER = 2.5  # Deviations from what the other runs predict.
_WITNESSES = 3  # The other runs of its kind, on as many devices or more, that it takes to call one a fluke.
_MEDIAN_SQUARE = 0.455  # Of a standard normal value.
_REACH_OF_90 = 1.645  # The deviations to each end of a normal 90% range.
_NUDGE = 1e-4
_USUAL_SLOPE = 0.2  # How far the priors leave the formula open for a run that only computes, in logarithms.
_THREAD_POOLS = ThreadpoolController()


def _on_one_thread() -> AbstractContextManager[object]:
    """Where cores are shared, as on a login node, BLAS threads that wait for each other make a fit 30 times slower."""
    limits: AbstractContextManager[object] = _THREAD_POOLS.limit(limits=1)
    return limits


class Cases(NamedTuple):
    figures: Figures
    places: Floats


class Stray(NamedTuple):
    """The deviations, in logarithms: of the whole stray, of a run's own noise, and over one step in each way."""

    whole: float
    noise: float
    wanders: Floats

    @classmethod
    def of(cls, normals: Floats) -> "Stray":
        return cls(
            _STRAY * np.exp(_STRAY_SPREAD * normals[0]),
            _NOISE * np.exp(_NOISE_SPREAD * normals[1]),
            np.array(list(WANDERS.values())) * np.exp(_WANDER_SPREAD * normals[2:]),
        )

    @property
    def weights(self) -> Floats:
        return np.asarray(self.wanders**2 / (2 * self.whole**2))

    def covariance(self, first: Floats, second: Floats) -> Floats:
        return np.asarray(self.whole**2 * np.exp(-distances(first, second, self.weights)))


class Regression:
    def __init__(self, formula: Formula, parameters: int, cases: Cases, measured: Floats) -> None:
        """`measured` are logarithms. With none, it has only the priors."""
        self._formula, self._cases, self._measured = formula, cases, measured
        self._normals = self._first_normals = np.zeros(parameters)
        self._stray = Stray.of(np.zeros(2 + len(WANDERS)))
        self._outliers = np.zeros(len(measured))  # A variance that is added to the noise of each.
        with _on_one_thread():
            uncertainty = self._fit() if len(measured) else np.eye(parameters)
            half = np.random.default_rng(0).standard_normal((DRAWS // 2, parameters))
            half = half @ np.linalg.cholesky(uncertainty).T
            self._draws = self._normals + np.vstack([np.zeros(parameters), half, -half])  # The first is the best fit.
            if len(measured):
                self._factor = cho_factor(self._covariance(), lower=True)
                self._pulls = cho_solve(self._factor, (measured - formula(self._draws, cases.figures)).T).T

    def predict(self, cases: Cases, widening: float) -> tuple[Floats, Floats, Floats]:
        """The logarithms; and their deviations downwards and upwards, with that factor on them.

        A factor below 1 leaves the doubt about the parameters alone. The runs that gave it may not have needed them.
        """
        draws, sizes = self._formula(self._draws, cases.figures), self._size(cases.figures)
        variance = sizes**2 * (self._stray.whole**2 + self._stray.noise**2)
        if len(self._measured):
            shared = self._stray.covariance(self._cases.places, cases.places) * np.outer(self._sizes, sizes)
            with _on_one_thread():
                draws = draws + self._pulls @ shared
                variance -= np.sum(solve_triangular(self._factor[0], shared, lower=True) ** 2, axis=0)
        best = draws[0]
        low, high = np.quantile(draws[1:], [0.05, 0.95], axis=0)
        down, up = (max(1, widening) * np.maximum(reach, 0) / _REACH_OF_90 for reach in (best - low, high - best))
        variance *= widening**2
        return best, np.sqrt(variance + down**2), np.sqrt(variance + up**2)

    def from_largest_twins(self, cases: Cases) -> Floats:
        """What the formula gives if it errs as it does on a run's twins on the most devices. NaN without such twins.

        Only a run on more devices than any measured one has them, and a fluke is no twin.
        """
        devices = self._cases.figures.devices
        largest = (devices == devices.max(initial=0)) & (self._outliers == 0)
        twins = are_twins(self._cases.places[:, largest], cases.places) & (
            cases.figures.devices > devices.max(initial=0)
        )
        errors = self._errors(self._normals)[largest] @ twins / np.where(twins.any(axis=0), twins.sum(axis=0), np.nan)
        return np.asarray(self._formula(self._normals[np.newaxis], cases.figures)[0] + errors)

    def _fit(self) -> Floats:
        """Finds the parameters, the stray and the flukes in turn. Gives the covariance of the parameters."""
        self._normals = self._first_normals = self._first_fit()
        self._sizes = self._size(self._cases.figures)
        for _ in range(_ROUNDS):
            self._find_outliers()
            self._stray = self._likeliest_stray()
            self._find_outliers()
            uncertainty = self._fit_beside_stray()
        return uncertainty

    def _errors(self, normals: Floats) -> Floats:
        return np.asarray(self._measured - self._formula(normals[np.newaxis], self._cases.figures)[0])

    def _size(self, figures: Figures) -> Floats:
        """A factor on each run's stray and noise. They are larger where the formula rests on its least known parts."""
        return np.asarray(np.sqrt(np.linalg.norm(self._slopes(self._first_normals, figures), axis=1) / _USUAL_SLOPE))

    def _slopes(self, normals: Floats, figures: Figures | None = None) -> Floats:
        """Of the formula, with a row for each run and a column for each parameter."""
        nudged = normals + _NUDGE * np.vstack([np.zeros_like(normals), np.eye(len(normals))])
        values = self._formula(nudged, figures or self._cases.figures)
        return np.asarray((values[1:] - values[0]).T / _NUDGE)

    def _first_fit(self) -> Floats:
        """As if each run erred on its own. A first, lenient round lets runs far from the priors be heard at all."""

        def loss(normals: Floats, usual_error: float) -> tuple[float, Floats]:
            errors = self._errors(normals) / usual_error
            value = (_FREEDOM + 1) / 2 * np.log1p(errors**2 / _FREEDOM).sum() + normals @ normals / 2
            pulls = (_FREEDOM + 1) * errors / (_FREEDOM + errors**2) / usual_error
            return float(value), normals - pulls @ self._slopes(normals)

        normals = self._normals
        for usual_error in _FIRST_ERRORS:
            normals = minimize(loss, normals, (usual_error,), "L-BFGS-B", jac=True, options={"maxiter": 40}).x
        return normals

    def _covariance(self) -> Floats:
        places = self._cases.places
        return np.asarray(
            self._stray.covariance(places, places) * np.outer(self._sizes, self._sizes)
            + np.diag((self._sizes * self._stray.noise) ** 2 + self._outliers)
        )

    def _find_outliers(self) -> None:
        """A run that the others do not bear out gets so much noise that it no longer pulls its neighbours along."""
        errors, runs = self._errors(self._normals), self._cases.figures
        # What happens only on the most devices, or to one kind of layout, may be a cliff, and no fluke.
        kinds = np.dot([1, 2, 4], [runs.zero_stage == 3, runs.tensor > 1, runs.pipeline > 1])
        witnesses = np.less_equal.outer(runs.devices, runs.devices) & np.equal.outer(kinds, kinds)
        may_be_fluke = witnesses.sum(axis=1) > _WITNESSES
        for _ in range(2):
            inverse = np.linalg.inv(self._covariance())
            left_out_errors = inverse @ errors / np.diag(inverse)
            variances = 1 / np.diag(inverse) - self._outliers
            usual = max(1, np.median(left_out_errors**2 / variances) / _MEDIAN_SQUARE)
            self._outliers = may_be_fluke * np.maximum(0, left_out_errors**2 - _OUTLIER**2 * usual * variances)

    def _likeliest_stray(self) -> Stray:
        count = len(self._measured)
        chosen = np.random.default_rng(0).permutation(count)[:_MOST_FOR_WANDERS]
        places, slopes = self._cases.places[:, chosen], self._slopes(self._normals)[chosen]
        # The parameters are integrated out, with the formula taken as linear in them.
        errors = self._errors(self._normals)[chosen] + slopes @ self._normals
        sizes = self._sizes[chosen]
        errors, slopes = errors / sizes, slopes / sizes[:, np.newaxis]
        settled = slopes @ slopes.T + np.diag(self._outliers[chosen] / sizes**2)
        varying = [way for way in range(len(WANDERS)) if np.ptp(places[way])]
        steps = np.array([apart(places, places, way).ravel() for way in varying]).reshape(-1, len(chosen) ** 2)

        def loss(normals: Floats) -> tuple[float, Floats]:
            stray = Stray.of(normals)
            weights = stray.weights[varying]
            shared = stray.whole**2 * np.exp(-weights @ steps).reshape(settled.shape)
            factor = cho_factor(settled + shared + stray.noise**2 * np.eye(len(chosen)), lower=True)
            inverse = cho_solve(factor, np.eye(len(chosen)))
            pulls = inverse @ errors
            gain = np.outer(pulls, pulls) - inverse
            by_way = weights * (steps @ (gain * shared).ravel())
            slope = np.zeros_like(normals)
            slope[0] = -_STRAY_SPREAD * (np.sum(gain * shared) + by_way.sum())
            slope[1] = -_NOISE_SPREAD * stray.noise**2 * np.trace(gain)
            slope[2:][varying] = _WANDER_SPREAD * by_way
            value = errors @ pulls / 2 + np.log(np.diag(factor[0])).sum() + normals @ normals / 2
            return float(value), slope + normals

        start = np.zeros(2 + len(WANDERS))
        fit = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(-4, 5)] * len(start), tol=1e-4)
        return Stray.of(fit.x)

    def _fit_beside_stray(self) -> Floats:
        """Moves the parameters to where they explain the changes from run to run. Gives their covariance."""
        whitening = np.linalg.inv(np.linalg.cholesky(self._covariance()))
        prior = np.eye(len(self._normals))
        fit = least_squares(
            lambda normals: np.concatenate([whitening @ self._errors(normals), normals]),
            self._normals,
            jac=lambda normals: np.vstack([-whitening @ self._slopes(normals), prior]),
            ftol=1e-4,
            max_nfev=30,
        )
        self._normals = fit.x
        return np.asarray(np.linalg.inv(fit.jac.T @ fit.jac))
