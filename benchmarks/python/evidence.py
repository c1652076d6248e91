"""Essaim against pypmc and nautilus: CPU seconds on one thread to a Kish ESS of 4,000, and the error of the evidence.

Each gets the same vectorised likelihood, and the priors. The time is the median over the seeds, and the error is the
largest. nautilus is slow, and gets one seed.
"""

import logging
import math
import sys
import time
import warnings
from statistics import median

import essaim
import nautilus
import numpy as np
import pypmc
from densities import POSTERIORS
from scipy.special import logsumexp

TARGET_ESS = 4000
SEEDS = range(1, 6)
MAX_STANDARD_ERRORS = 4


def run_essaim(posterior, seed):
    bounds = [prior.bounds for prior in posterior.priors]
    options = {"method": "pmc", "ess": TARGET_ESS, "seed": seed}
    fit = essaim.sample(posterior.log_density, bounds=bounds, start=posterior.draw_prior, **options)
    estimate, se = fit.log_evidence
    if not fit.reliable or abs(estimate - posterior.log_evidence) > MAX_STANDARD_ERRORS * se:
        raise SystemExit(f"{posterior.name}, seed {seed}: the evidence is {estimate} ± {se}; {fit.reasons}")
    return estimate


def run_nautilus(posterior, seed):
    """With a quarter of its default live points and networks, which is several times quicker."""
    shape = {"n_dim": len(posterior.priors), "vectorized": True, "n_live": 500, "n_networks": 1}
    sampler = nautilus.Sampler(posterior.from_unit_cube, posterior.log_likelihood, seed=seed, **shape)
    sampler.run(n_eff=TARGET_ESS)
    return sampler.log_z


def run_pypmc(posterior, seed):
    """Short chains from the best prior draws seed a Student mixture, which PMC refines. Weights come in batches."""
    rng = np.random.RandomState(seed)

    def log_density(points):
        return np.nan_to_num(posterior.log_density(np.atleast_2d(points)), nan=-np.inf, neginf=-np.inf)

    def draw_weighted_points(size):
        points = mixture.propose(size, rng)
        return points, log_density(points) - mixture.multi_evaluate(points)

    prior_draws = posterior.draw_prior(np.random.default_rng(seed), 1000)
    step = pypmc.density.gauss.LocalGauss(1e-4 * np.cov(prior_draws.T))
    chains = []
    for start in prior_draws[np.argsort(log_density(prior_draws))[-8:]]:
        chain = pypmc.sampler.markov_chain.AdaptiveMarkovChain(lambda x: log_density(x)[0], step, start, rng=rng)
        for _ in range(10):
            chain.run(250)
            chain.adapt()
        chains.append(chain.samples[:][1000:])
    mixture = pypmc.mix_adapt.r_value.make_r_tmix(chains, K_g=5)
    for _ in range(3):
        points, log_weights = draw_weighted_points(4000)
        weights = np.exp(log_weights - log_weights.max())
        mixture = pypmc.mix_adapt.pmc.student_t_pmc(points, mixture, weights, dof_solver_steps=0)
    log_weights = draw_weighted_points(TARGET_ESS)[1]
    while 2 * logsumexp(log_weights) - logsumexp(2 * log_weights) < math.log(TARGET_ESS):
        log_weights = np.append(log_weights, draw_weighted_points(len(log_weights) // 4)[1])
    return logsumexp(log_weights) - math.log(len(log_weights))


def measure_sampler(sampler, posterior):
    seconds, errors = [], []
    for seed in SEEDS[:1] if sampler is run_nautilus else SEEDS:
        start_time = time.process_time()
        errors.append(abs(sampler(posterior, seed) - posterior.log_evidence))
        seconds.append(time.process_time() - start_time)
    return median(seconds), max(errors)


def main(names):
    samplers = {"essaim": run_essaim, "pypmc": run_pypmc, "nautilus": run_nautilus}
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", RuntimeWarning)
    for name in names or samplers:
        for posterior in POSTERIORS:
            seconds, error = measure_sampler(samplers[name], posterior)
            print(f"{name:10}{posterior.name:18}{seconds:8.3f} s   error {error:.3f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
