"""A Bayesian engine that runs BUGS models, and Python densities, by MCMC and Population Monte Carlo.

>>> import essaim
>>> fit = essaim.run("model { cured ~ dbin(p, 100); p ~ dbeta(1, 1) }", {"cured": 39}, seed=1)
>>> fit.reliable
True
>>> print(f"{fit.draws['p'].mean():.1f}")
0.4
"""

from _essaim import native as _native
from essaim import variates
from essaim._density import Density, sample
from essaim._errors import (
    DataError,
    EssaimError,
    EssaimWarning,
    FileError,
    ModelError,
    ResultsError,
    SamplingError,
    UnreliableWarning,
    UsageError,
)
from essaim._fit import Fit, load, merge, resume
from essaim._model import Model, Simulation, check, converge, race, race_series, run, run_many, simulate, simulate_data
from essaim._outcomes import Comparison, Convergence, CrossValidation, Estimate, MarkovStudy, Outcome, Race, Sensitivity
from essaim._tools import compare, example, examples, markov, report, summary

__version__ = _native.VERSION

__all__ = [
    "Comparison",
    "Convergence",
    "CrossValidation",
    "DataError",
    "Density",
    "EssaimError",
    "EssaimWarning",
    "Estimate",
    "FileError",
    "Fit",
    "MarkovStudy",
    "Model",
    "ModelError",
    "Outcome",
    "Race",
    "ResultsError",
    "SamplingError",
    "Sensitivity",
    "Simulation",
    "UnreliableWarning",
    "UsageError",
    "check",
    "compare",
    "converge",
    "example",
    "examples",
    "load",
    "markov",
    "merge",
    "race",
    "race_series",
    "report",
    "resume",
    "run",
    "run_many",
    "sample",
    "simulate",
    "simulate_data",
    "summary",
    "variates",
]
