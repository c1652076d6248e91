//! Annealing runs, and the Markov kernels that they apply at each temperature.

use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_mcmc::{
    AdaptationWindow, AdaptiveMetropolis, ChainBatch, ChainState, EfficiencyModel, Hamiltonian, Kernel, KernelStats,
    PairExchange, SingleSiteMetropolis, Sweep,
};
use essaim_target::Target;

use super::schedule::TemperatureSchedule;
use crate::tempered_target::TemperedTarget;
use crate::weights::compute_log_weight;
use crate::{Context, Error};

/// The iterations of each window of tuning.
const WINDOW_LENGTHS: [usize; 6] = [8, 13, 20, 30, 45, 15];
/// Kernels are tuned near the posterior, which is the harder end.
const TUNING_INVERSE_TEMPERATURE: f64 = 0.9;
const MAX_TRACED_COORDINATE_COUNT: usize = 32;
/// The ESS for which the kernels optimize their cost.
const TUNING_TARGET_ESS: f64 = 4000.0;
/// The overhead of a step, in density evaluations: restarting the kernels and updating the weight.
const OVERHEAD_EVALUATIONS_PER_STEP: f64 = 3.0;

/// A tempered target and its kernels. Each is reversible, so the reverse order gives the reverse transition.
pub(super) struct Annealer {
    tempered: TemperedTarget,
    kernels: Vec<Kernel>,
}

/// Eight independent runs.
pub(super) struct AnnealingRun<'a> {
    /// A draw of the posterior. A backward run starts there.
    pub posterior_draw: &'a [Lanes],
    pub is_forward: bool,
    pub stream: Stream,
    /// The sum over steps of the change in inverse temperature times ln(π/q).
    pub log_weights: Lanes,
    /// For each step, the variance of ln(π/q) over the lanes.
    pub variances: Vec<f64>,
    pub stats: KernelStats,
}

impl Annealer {
    /// An annealer without kernels, which suffices for a schedule of one step.
    pub fn new(tempered: TemperedTarget) -> Self {
        Self { tempered, kernels: Vec::new() }
    }

    pub fn clone_box(&self) -> Box<Self> {
        Box::new(Self { tempered: self.tempered.clone(), kernels: self.kernels.clone() })
    }

    /// Assigns and tunes the kernels. Returns the statistics of tuning, and the cost of one step.
    pub fn tune_kernels(
        &mut self,
        initial_point: &[Lanes],
        stream: &mut Stream,
        context: Context,
    ) -> Result<(KernelStats, f64), Error> {
        let mut sweep = Sweep { kernels: self.assign_kernels() };
        let mut batch = ChainBatch::new(ChainState::new(initial_point.to_vec(), stream.split()));
        let traced_coordinates: Vec<usize> =
            (0..initial_point.len()).step_by(initial_point.len().div_ceil(MAX_TRACED_COORDINATE_COUNT)).collect();
        let efficiency_model =
            EfficiencyModel { target_ess: TUNING_TARGET_ESS, storage_cost: self.tempered.space().density_cost };
        let (mut total_stats, mut step_cost) = (KernelStats::default(), 0.0);
        self.tempered.set_inverse_temperature(TUNING_INVERSE_TEMPERATURE);
        for (index, length) in WINDOW_LENGTHS.into_iter().enumerate() {
            let is_last = index + 1 == WINDOW_LENGTHS.len();
            let window = AdaptationWindow {
                index,
                length,
                is_last,
                is_multimodal: false,
                traced_coordinates: &traced_coordinates,
                efficiency_model,
            };
            total_stats += sweep.begin_window(&window, &mut self.tempered, &mut batch);
            for _ in 0..length {
                context.report_progress(total_stats.density_count + total_stats.gradient_count)?;
                sweep.step(&mut self.tempered, &mut batch);
            }
            total_stats += sweep.end_window(&window, &batch);
            let stats = batch.take_stats();
            step_cost = stats.cost / length as f64 + OVERHEAD_EVALUATIONS_PER_STEP * efficiency_model.storage_cost;
            total_stats += stats;
        }
        self.kernels = sweep.kernels;
        Ok((total_stats, step_cost))
    }

    fn assign_kernels(&self) -> Vec<Kernel> {
        let (space, layout) = (self.tempered.space(), &self.tempered.mixture().layout);
        let mut is_assigned = vec![false; space.dimension()];
        space.sum_constraints.iter().flatten().for_each(|&member| is_assigned[member] = true);
        let constraints =
            (0..space.sum_constraints.len()).filter(|&constraint| space.sum_constraints[constraint].len() > 1);
        let mut kernels: Vec<Kernel> =
            constraints.map(|constraint| PairExchange::new(&self.tempered, constraint).into()).collect();
        let joint_coordinates: Vec<usize> = match space.gradient_cost {
            Some(_) => {
                (0..space.continuous_count).filter(|coordinate| !space.discontinuous.contains(coordinate)).collect()
            }
            None => layout.dense_coordinates().to_vec(),
        };
        joint_coordinates.iter().for_each(|&coordinate| is_assigned[coordinate] = true);
        let remaining_coordinates: Vec<usize> =
            (0..space.dimension()).filter(|&coordinate| !is_assigned[coordinate]).collect();
        let classes = self.tempered.partition_sites(&remaining_coordinates);
        kernels.extend(classes.iter().map(|class| SingleSiteMetropolis::new(class.coordinates().to_vec()).into()));
        match (joint_coordinates.len(), space.gradient_cost) {
            (0, _) => {}
            (_, Some(_)) => kernels.push(Hamiltonian::with_adapted_length(space, joint_coordinates).into()),
            (joint_count, None) => {
                kernels.push(AdaptiveMetropolis::random_walk(joint_coordinates).with_step_count(joint_count).into())
            }
        }
        kernels
    }

    pub fn run_annealing(&mut self, schedule: &TemperatureSchedule, run: &mut AnnealingRun) {
        let (mut point, mut log_reference) = (run.posterior_draw.to_vec(), [Lanes::ZERO]);
        if run.is_forward {
            self.tempered.mixture().draw(&mut point, &mut log_reference, &mut run.stream);
        }
        let step_count = schedule.step_count();
        run.variances = vec![0.0; step_count];
        for iteration in 0..step_count {
            let step = if run.is_forward { iteration } else { step_count - 1 - iteration };
            if iteration > 0 {
                self.tempered.set_inverse_temperature(schedule.0[if run.is_forward { step } else { step + 1 }]);
                let mut state = ChainState::new(point, run.stream.split());
                let kernel_count = self.kernels.len();
                for index in
                    (0..kernel_count).map(|index| if run.is_forward { index } else { kernel_count - 1 - index })
                {
                    self.kernels[index].step(&mut self.tempered, &mut state, &mut run.stats);
                }
                point = state.point().to_vec();
            }
            let (log_target, log_mixture) = self.tempered.evaluate_endpoints(&point);
            run.stats.count_density(self.tempered.space().density_cost);
            let is_reference_draw = run.is_forward && iteration == 0;
            let log_ratio =
                compute_log_weight(log_target, if is_reference_draw { log_reference[0] } else { log_mixture });
            let is_feasible = log_ratio.mask_where(f64::is_finite);
            // A run that starts outside the support has a weight of zero, but kernels need a feasible state.
            columns::copy_where(&mut point, !is_feasible, run.posterior_draw);
            run.log_weights = run.log_weights + log_ratio * (schedule.0[step + 1] - schedule.0[step]);
            let mean = is_feasible.select(log_ratio, Lanes::ZERO).sum() / is_feasible.count().max(1) as f64;
            run.variances[step] =
                is_feasible.select((log_ratio - mean).map(|deviation| deviation * deviation), Lanes::ZERO).sum()
                    / LANES as f64;
        }
    }
}
