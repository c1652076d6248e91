//! A short optimisation at compile time, which gives a pass an expansion point.

use essaim_math::Lanes;

/// The estimated cost that restarts may use, and the fraction of it that one run may use.
const COST_BUDGET: f64 = 1e6;
const RUN_BUDGET_FRACTION: f64 = 0.2;
const MIN_EVALUATION_COUNT: usize = 40;
const MAX_EVALUATION_COUNT: usize = 120;
/// The optimiser's own cost for each step.
const STEP_BASE_COST: f64 = 300.0;
const STEP_COST_PER_DIMENSION: f64 = 30.0;
const CONVERGENCE_TOLERANCE: f64 = 0.05;
/// The scale of the initial points of each run.
const INIT_SCALES: [f64; 5] = [0.3, 2.0, 4.0, 3.0, 5.0];
/// A restart replaces the best point only if it increases the log density by more than this.
const MIN_RESTART_IMPROVEMENT: f64 = 1.0;

/// Copies the lane with the highest finite log density to all lanes of `point`, and returns that log density.
pub fn select_best_lane(point: &mut [Lanes], log_densities: Lanes) -> Option<f64> {
    let finite_lanes = log_densities.mask_where(f64::is_finite).lanes();
    let best_lane = finite_lanes.max_by(|&a, &b| log_densities[a].total_cmp(&log_densities[b]))?;
    for coordinate in point {
        *coordinate = Lanes::splat(coordinate[best_lane]);
    }
    Some(log_densities[best_lane])
}

/// Maximises a log density over the first `dimension` coordinates.
pub struct ModeFinder<Objective> {
    /// Returns the log density of a point, and writes its gradient.
    pub evaluate: Objective,
    /// The cost of one evaluation.
    pub cost: f64,
    pub dimension: usize,
}

impl<Objective: FnMut(&[Lanes], &mut [Lanes]) -> Lanes> ModeFinder<Objective> {
    fn estimate_step_cost(&self) -> f64 {
        self.cost + STEP_BASE_COST + STEP_COST_PER_DIMENSION * self.dimension as f64
    }

    fn compute_evaluation_limit(&self) -> usize {
        let evaluation_count = (RUN_BUDGET_FRACTION * COST_BUDGET / self.estimate_step_cost()) as usize;
        evaluation_count.clamp(MIN_EVALUATION_COUNT, MAX_EVALUATION_COUNT)
    }

    /// Optimises each lane of `point`, copies the best lane to all lanes, and returns its log density. Returns `None`
    /// if no lane has a finite log density.
    pub fn maximize(&mut self, point: &mut [Lanes]) -> Option<f64> {
        let evaluation_limit = self.compute_evaluation_limit();
        let log_densities = essaim_optimize::maximize(
            &mut self.evaluate,
            self.dimension,
            point,
            evaluation_limit,
            CONVERGENCE_TOLERANCE,
        );
        select_best_lane(point, log_densities)
    }

    /// The best point of several runs from `draw_point(init_scale)`, with its log density. A nonlinear model needs the
    /// restarts, because it can be flat near 0.
    pub fn find_mode(&mut self, mut draw_point: impl FnMut(f64) -> Vec<Lanes>) -> Option<(Vec<Lanes>, f64)> {
        let mut best_point = draw_point(INIT_SCALES[0]);
        let mut max_log_density = self.maximize(&mut best_point)?;
        let run_cost = self.estimate_step_cost() * self.compute_evaluation_limit() as f64;
        let restart_count = (COST_BUDGET / run_cost) as usize;
        for &init_scale in INIT_SCALES[1..].iter().take(restart_count) {
            let mut point = draw_point(init_scale);
            point[self.dimension..].copy_from_slice(&best_point[self.dimension..]);
            if let Some(log_density) = self.maximize(&mut point)
                && log_density > max_log_density + MIN_RESTART_IMPROVEMENT
            {
                (best_point, max_log_density) = (point, log_density);
            }
        }
        Some((best_point, max_log_density))
    }
}
