//! The smooth target on which the trajectories run.

use essaim_math::{Lanes, Mask, Stream};
use essaim_target::{ParameterSpace, RelaxedDensity, SmoothCount, Target};

use super::boundary::clamp_softly;
use super::cells::Cells;

const COST_PER_COUNT: f64 = 25.0;
const COST_PER_ENTRY: f64 = 4.0;

/// Its coordinates are the continuous ones of the exact target, then those of the cells of the counts.
pub struct Surrogate {
    space: ParameterSpace,
    density: Box<dyn RelaxedDensity>,
    counts: Vec<SmoothCount>,
    cells: Cells,
    /// A point of the exact target. It supplies the discrete coordinates that are not relaxed.
    exact_point: Vec<Lanes>,
    positions: Vec<Lanes>,
    /// For each count, the derivatives of its clamped value and of its log weight.
    derivatives: Vec<[Lanes; 2]>,
}

impl Surrogate {
    pub fn new(target: &dyn Target, counts: Vec<SmoothCount>, cells: Cells) -> Option<Self> {
        let density = target.relax_counts(&Vec::from_iter(counts.iter().map(|count| count.coordinate)))?;
        let cost =
            density.cost() + COST_PER_COUNT * counts.len() as f64 + COST_PER_ENTRY * cells.count_entries() as f64;
        let space = ParameterSpace {
            continuous_count: target.space().continuous_count + counts.len(),
            has_support_boundary: true,
            standardised: target.space().standardised.clone(),
            density_cost: cost,
            gradient_cost: Some(cost),
            ..ParameterSpace::default()
        };
        let (exact_point, positions, derivatives) = Default::default();
        Some(Self { space, density, counts, cells, exact_point, positions, derivatives })
    }

    /// Sets the discrete coordinates that are not relaxed.
    pub fn condition_on(&mut self, exact_point: &[Lanes]) {
        exact_point.clone_into(&mut self.exact_point);
    }
}

impl Target for Surrogate {
    fn space(&self) -> &ParameterSpace {
        &self.space
    }

    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(Self {
            space: self.space.clone(),
            density: self.density.clone_box(),
            counts: self.counts.clone(),
            cells: self.cells.clone(),
            exact_point: self.exact_point.clone(),
            positions: Vec::new(),
            derivatives: Vec::new(),
        })
    }

    fn initialize_point(&mut self, _: &mut [Lanes], _: f64, _: &mut Stream) -> Mask {
        Mask::NONE
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        self.log_density_and_gradient(point, &mut vec![Lanes::ZERO; point.len()])
    }

    fn write_outputs(&mut self, _: &[Lanes], _: &mut Stream, _: &mut [Lanes]) {}

    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        let continuous_count = point.len() - self.counts.len();
        self.exact_point[..continuous_count].copy_from_slice(&point[..continuous_count]);
        point[continuous_count..].clone_into(&mut self.positions);
        self.cells.convert_to_counts(&mut self.positions);
        let mut log_weight = Lanes::ZERO;
        self.derivatives.clear();
        for (&SmoothCount { coordinate, bounds }, &position) in self.counts.iter().zip(&self.positions) {
            let clamped = position.0.map(|position| clamp_softly(position, bounds));
            self.exact_point[coordinate] = Lanes::from_fn(|lane| clamped[lane].value);
            log_weight = log_weight + Lanes::from_fn(|lane| clamped[lane].log_weight);
            self.derivatives.push([
                Lanes::from_fn(|lane| clamped[lane].derivative),
                Lanes::from_fn(|lane| clamped[lane].weight_derivative),
            ]);
        }
        let log_density = self.density.log_density_and_gradient(&self.exact_point, gradient);
        let count_gradient = &mut gradient[continuous_count..];
        for (entry, &[derivative, weight_derivative]) in count_gradient.iter_mut().zip(&self.derivatives) {
            *entry = *entry * derivative + weight_derivative;
        }
        self.cells.convert_gradient(count_gradient);
        log_density + log_weight
    }
}
