"""Fitting with tuning, beside scikit-learn."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import compare, measure, sample, seconds
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

ANGLE = "theta"


def regression(file: Path) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The features and increments that klplan itself would use."""
    table = pd.read_csv(file)
    inputs = table[[name for name in table if not name.startswith("next_")]]
    steps = pd.DataFrame({s: table[f"next_{s}"] - table[s] for s in inputs if f"next_{s}" in table})
    if ANGLE in steps:
        steps[ANGLE] = (steps[ANGLE] + np.pi) % (2 * np.pi) - np.pi
        angle = inputs[ANGLE]
        inputs = inputs.drop(columns=[ANGLE, "x"]).assign(cos=np.cos(angle), sin=np.sin(angle))
    return inputs.to_numpy(), steps.to_numpy()


def peer_for(inputs: NDArray[np.float64]) -> tuple[str, BaseEstimator]:
    if len(inputs) <= 1000:
        kernel = ConstantKernel() * RBF(np.ones(inputs.shape[1])) + WhiteKernel(0.01)
        return "Gaussian process", GaussianProcessRegressor(kernel, normalize_y=True)
    ridge = RidgeCV(np.logspace(-6, 2, 9), alpha_per_target=True)
    basis = Nystroem(gamma=0.1, n_components=50 * inputs.shape[1], random_state=0)
    return "Nystroem and RidgeCV", make_pipeline(basis, ridge)


def benchmark(folder: Path, repeats: int) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    train, test = folder / "train.csv", folder / "test.csv"
    for plant in ("van-der-pol", "cart-pole"):
        model, *_ = sample(plant, test, 5000, "--seed", 2)
        for rows in (1000, 100_000, 1_000_000):
            sample(plant, train, rows, "--noise", 0.1)
            (inputs, steps), (new_inputs, new_steps) = regression(train), regression(test)
            scale = inputs.std(axis=0)
            name, peer = peer_for(inputs)
            ours: list[float] = []
            theirs: list[float] = []
            for _ in range(repeats):
                time, *our_errors = measure("fit", model, train, test)
                ours.append(time)
                if not theirs or rows < 1_000_000:
                    theirs.append(seconds(partial(peer.fit, inputs / scale, steps)))
            their_errors = np.sqrt(((peer.predict(new_inputs / scale) - new_steps) ** 2).mean(0))
            errors = [np.mean(e / new_steps.std(axis=0)) for e in (our_errors, their_errors)]
            note = f"error {errors[0]:.2%} of an increment, against {errors[1]:.2%}"
            compare(f"Fit, {steps.shape[1]}-D, {rows:,} rows", "s", ours, name, theirs, note)
