"""The data of the large suite, and the starting values that the peers need."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit

Values = dict[str, Any]
Simulated = tuple[Values, Values]


def simulate_claims(rng: Generator, row_count: int) -> Simulated:
    beta = np.linspace(-0.5, 0.5, 20)
    x = rng.standard_normal((row_count, len(beta)))
    y = rng.binomial(1, expit(-1.5 + x @ beta))
    return {"n": row_count, "K": len(beta), "X": x, "y": y}, {"alpha": 0, "beta": np.zeros(len(beta))}


def simulate_ratings(rng: Generator, row_count: int) -> Simulated:
    student_count, lecturer_count = round(row_count * 3 / 73), round(row_count * 1.1 / 73)
    student = rng.integers(student_count, size=row_count)
    lecturer = rng.choice(lecturer_count, row_count, p=rng.dirichlet(np.full(lecturer_count, 1.5)))
    x = rng.standard_normal(row_count)
    eta = 0.2 + 0.4 * x + rng.normal(0, 0.5, student_count)[student] + rng.normal(0, 0.8, lecturer_count)[lecturer]
    data = {"n": row_count, "n_student": student_count, "n_lecturer": lecturer_count, "x": x}
    data |= {"student": student + 1, "lecturer": lecturer + 1, "y": rng.binomial(1, expit(eta))}
    return data, {"alpha": 0, "beta": 0, "sigma_student": 1, "sigma_lecturer": 1}


def simulate_health_records(rng: Generator, row_count: int) -> Simulated:
    patient_count, practice_count = row_count // 10, row_count // 500
    beta = np.array([0.5, -0.3, 0.2, 0.0])
    practice = rng.integers(practice_count, size=patient_count)
    patient = np.sort(rng.integers(patient_count, size=row_count))
    effect = rng.normal(rng.normal(2, 0.4, practice_count)[practice], 0.7)
    x = rng.standard_normal((row_count, len(beta)))
    data = {"n": row_count, "K": len(beta), "n_patient": patient_count, "n_practice": practice_count, "X": x}
    data |= {"patient": patient + 1, "practice": practice + 1, "y": rng.normal(x @ beta + effect[patient], 1)}
    return data, {"alpha": 0, "beta": np.zeros(len(beta)), "sigma": 1, "sigma_patient": 1, "sigma_practice": 1}


def simulate_disease_map(rng: Generator, area_count: int) -> Simulated:
    side = round(area_count**0.5)
    area_count = side * side
    offsets = [(-1, 0), (0, -1), (0, 1), (1, 0)]
    neighbours = [
        [(r + dr) * side + c + dc + 1 for dr, dc in offsets if 0 <= r + dr < side and 0 <= c + dc < side]
        for r in range(side)
        for c in range(side)
    ]
    # The cosine basis diagonalises the Laplacian of a grid.
    frequency = np.pi * np.arange(side) / side
    basis = np.cos(np.outer(np.arange(side) + 0.5, frequency))
    basis /= np.linalg.norm(basis, axis=0)
    eigenvalues = np.add.outer(2 - 2 * np.cos(frequency), 2 - 2 * np.cos(frequency))
    eigenvalues[0, 0] = np.inf
    spatial = 0.4 * (basis @ (rng.standard_normal((side, side)) / np.sqrt(eigenvalues)) @ basis.T).ravel()
    expected, x = rng.lognormal(2.5, 1, area_count), rng.standard_normal(area_count)
    y = rng.poisson(expected * np.exp(0.2 * x + spatial + rng.normal(0, 0.15, area_count)))
    adj = np.concatenate(neighbours)
    data = {"n": area_count, "n_adj": len(adj), "adj": adj, "num": [len(row) for row in neighbours]}
    return data | {"expected": expected, "x": x, "y": y}, {"alpha": 0, "beta": 0, "sigma_b": 0.5, "sigma_h": 0.2}


def simulate_spatial_field(rng: Generator, site_count: int) -> Simulated:
    sites = rng.random((site_count, 2))
    distance = np.linalg.norm(sites[:, None] - sites[None], axis=2)
    distance = np.where(np.eye(site_count) == 1, 0, distance + 0.005).round(3)
    field = 2 + 0.8 * np.linalg.cholesky(np.exp(-distance / 0.15)) @ rng.standard_normal(site_count)
    x = rng.standard_normal(site_count)
    y = rng.poisson(np.exp(field + 0.3 * x))
    return {"n": site_count, "D": distance, "x": x, "y": y}, {"alpha": 2, "beta": 0, "sigma": 1, "range": 0.2}


def simulate_volatility(rng: Generator, day_count: int) -> Simulated:
    log_variance = np.zeros(day_count)
    for day in range(1, day_count):
        log_variance[day] = rng.normal(0.97 * log_variance[day - 1], 0.2)
    y = rng.normal(0, np.exp(0.5 * (log_variance - 0.5)))
    return {"n": day_count, "y": y}, {"mu": 0, "phi_star": 0.95, "sigma": 0.3}


def simulate_camera_traps(rng: Generator, augmented_count: int) -> Simulated:
    row_count, nights = round(12 * (augmented_count / 300) ** 0.5), 10
    side = row_count + 3
    trap = np.array([(2 + r, 2 + c) for r in range(row_count) for c in range(row_count)])
    centres = rng.uniform(0, side, (augmented_count * 2 // 5, 2))
    y = rng.binomial(nights, 0.1 * np.exp(-((centres[:, None] - trap[None]) ** 2).sum(axis=2) / (2 * 0.6**2)))
    y = y[y.sum(axis=1) > 0]
    start = rng.uniform(0, side, (augmented_count, 2))
    start[: len(y)] = y @ trap / y.sum(axis=1, keepdims=True)
    is_seen = np.arange(augmented_count) < len(y)
    y = np.vstack([y, np.zeros((augmented_count - len(y), len(trap)))])
    data = {"M": augmented_count, "J": len(trap), "side": side, "nights": nights, "trap": trap, "y": y}
    return data, {"z": is_seen, "s": start, "p0": 0.1, "sigma": 0.7}


def simulate_bird_community(rng: Generator, species_count: int) -> Simulated:
    site_count, visit_count = 250, 3
    theta = rng.normal([-0.5, -0.4, 0.3, -0.3, 0.2], [1.3, 0.8, 0.6, 0.9, 0.4], (species_count, 5))
    elevation, forest = rng.standard_normal((2, site_count))
    date = rng.standard_normal((site_count, visit_count))
    z = rng.binomial(1, expit(np.column_stack([np.ones(site_count), elevation, forest]) @ theta[:, :3].T))
    y = rng.binomial(z[:, None, :], expit(theta[:, 3] + date[:, :, None] * theta[:, 4]))
    data = {"n_species": species_count, "n_site": site_count, "n_visit": visit_count}
    data |= {"elevation": elevation, "forest": forest, "date": date, "y": y}
    return data, {"z": y.max(axis=1), "mu": np.zeros(5), "sigma": np.ones(5)}


def simulate_ringed_birds(rng: Generator, bird_count: int) -> Simulated:
    year_count, dead = 15, 3
    move = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.1, 0.1, 0.8]])
    detection = np.array([0.6, 0.4, 0.5, 0.0])
    first, mass = np.sort(rng.integers(year_count - 1, size=bird_count)), rng.standard_normal(bird_count)
    year_effect = rng.normal(0, 0.4, year_count - 1)
    y, z = np.full((2, bird_count, year_count), np.nan)
    for bird in range(bird_count):
        state = rng.integers(3)
        y[bird, first[bird]] = state + 1
        for year in range(first[bird] + 1, year_count):
            survives = state != dead and rng.random() < expit(1 + 0.4 * mass[bird] + year_effect[year - 1])
            state = rng.choice(3, p=move[state]) if survives else dead
            z[bird, year] = state + 1
            y[bird, year] = state + 1 if rng.random() < detection[state] else dead + 1
    data = {"n": bird_count, "n_year": year_count, "first": first + 1, "mass": mass, "y": y}
    return data, {"z": z, "alpha": 0, "beta": 0, "sigma": 0.5}


def simulate_open_abundance(rng: Generator, site_count: int) -> Simulated:
    year_count, visit_count = 8, 3
    habitat = rng.standard_normal(site_count)
    abundance = np.zeros((site_count, year_count), dtype=np.int64)
    survivors, recruits = np.zeros((2, site_count, year_count - 1), dtype=np.int64)
    abundance[:, 0] = rng.poisson(np.exp(1.7 + 0.4 * habitat))
    for year in range(year_count - 1):
        survivors[:, year], recruits[:, year] = rng.binomial(abundance[:, year], 0.7), rng.poisson(2, site_count)
        abundance[:, year + 1] = survivors[:, year] + recruits[:, year]
    y = rng.binomial(abundance[:, :, None], 0.45, (site_count, year_count, visit_count))
    start = np.where(np.arange(year_count) == 0, abundance, np.nan)
    data = {"n_site": site_count, "n_year": year_count, "n_visit": visit_count, "habitat": habitat, "y": y}
    return data, {"N": start, "S": survivors, "R": recruits, "alpha": 1.5, "beta": 0, "phi": 0.6, "gamma": 2, "p": 0.4}


LARGE_SIMULATORS: dict[str, tuple[Callable[[Generator, int], Simulated], int]] = {
    "claims-logistic": (simulate_claims, 300_000),
    "crossed-ratings": (simulate_ratings, 73_000),
    "health-records": (simulate_health_records, 150_000),
    "disease-map": (simulate_disease_map, 3025),
    "spatial-field": (simulate_spatial_field, 150),
    "volatility": (simulate_volatility, 2500),
    "camera-traps": (simulate_camera_traps, 300),
    "bird-community": (simulate_bird_community, 100),
    "ringed-birds": (simulate_ringed_birds, 4000),
    "open-abundance": (simulate_open_abundance, 150),
}
