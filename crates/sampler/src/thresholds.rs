//! Every tuning constant of the sampler, grouped by the decision that uses it. A change to most of them changes seeded
//! draws. The constants of individual kernels are in `essaim_mcmc`.

/// The cost model, in about nanoseconds for eight lanes unless stated otherwise.
pub mod cost {
    /// Summarizing and writing one value of one chain.
    pub const STORAGE_PER_VALUE: f64 = 100.0;
    /// Copying one output to a batch.
    pub const COPY_PER_OUTPUT: f64 = 10.0;
    /// An iteration of a kernel that has not been measured, in evaluations of the density.
    pub const DENSITIES_PER_UNMEASURED_KERNEL: f64 = 4.0;
    /// An iteration that is a single unit transfer.
    pub const SINGLE_UNIT_TRANSFER: f64 = 50.0;
    /// Drawing one coordinate of a particle.
    pub const PARTICLE_PER_COORDINATE: f64 = 50.0;
    /// The overhead of a particle, as a number of coordinates.
    pub const PARTICLE_OVERHEAD_COORDINATES: usize = 2;
    /// The assumed population of the Rao-Blackwell scheme, in which a weight costs 1 for each other particle.
    pub const DEFAULT_PARTICLE_COUNT: usize = 1000;
    /// The interval between calls of the progress callback: about a millisecond.
    pub const PROGRESS_INTERVAL: f64 = 1e6;
    /// The work of each thread between two reports of progress, while further chains burn in.
    pub const BURN_IN_JOB_PER_THREAD: f64 = 2e7;
}

/// The default kernels.
pub mod assignment {
    use std::ops::RangeInclusive;

    /// From this number of counts with at least the next range, they get single-site steps and are not enumerated.
    pub const MIN_WIDE_COUNT_TOTAL: usize = 16;
    pub const MIN_WIDE_RANGE: f64 = 16.0;
    /// The maximum number of unstandardized coordinates for which a proposal is fitted.
    pub const MAX_PROPOSAL_DIMENSION: usize = 40;
    /// The same, counting standardized coordinates too.
    pub const MAX_TOTAL_PROPOSAL_DIMENSION: usize = 4 * MAX_PROPOSAL_DIMENSION;
    /// The numbers of continuous coordinates without a gradient that also get a block random walk.
    pub const RANDOM_WALK_DIMENSIONS: RangeInclusive<usize> = 2..=100;
    pub const RANDOM_WALK_STEPS_PER_COORDINATE: usize = 2;
    /// Unit transfers serve up to `BASE_UNIT_COUNT + UNITS_PER_COORDINATE × coordinates` units, or `MAX_UNIT_COUNT`.
    pub const BASE_UNIT_COUNT: f64 = 2000.0;
    pub const UNITS_PER_COORDINATE: f64 = 200.0;
    pub const MAX_UNIT_COUNT: f64 = 4e6;
    pub const MIN_TRANSFER_COUNT: usize = 4;
    /// HMC updates a coordinate only if its standard deviations in different modes are within this ratio.
    pub const MAX_HMC_SCALE_RATIO: f64 = 10.0;
}

/// Initial values.
pub mod init {
    /// After this many attempts, lanes without a feasible point copy those of other lanes.
    pub const MIN_ATTEMPTS: usize = 20;
    pub const MAX_ATTEMPTS: usize = 100;
    /// Below this log density, rounding removes all terms but one, and the lane is redrawn at `OVERFLOW_SCALES`.
    pub const OVERFLOW_LOG_DENSITY: f64 = -1e9;
    pub const OVERFLOW_SCALES: [f64; 4] = [0.1, 1e-2, 1e-3, 1e-5];
    /// A redrawn point must reduce the magnitude of the log density to this fraction.
    pub const OVERFLOW_REDUCTION: f64 = 1e-3;
    pub const MAX_OPTIMIZER_ITERATIONS: usize = 200;
    /// The optimizer stops at gains below `BASE_TOLERANCE + TOLERANCE_PER_COORDINATE × dimension`.
    pub const BASE_TOLERANCE: f64 = 0.5;
    pub const TOLERANCE_PER_COORDINATE: f64 = 0.03;
    /// An optimized lane is replaced if it is `BASE_DEFICIT + DEFICIT_PER_COORDINATE × dimension` below the best.
    pub const BASE_DEFICIT: f64 = 1000.0;
    pub const DEFICIT_PER_COORDINATE: f64 = 100.0;
}

/// The mode search.
pub mod modes {
    pub const MAX_DIMENSION: usize = super::assignment::MAX_PROPOSAL_DIMENSION;
    /// The budget of the search is a constant plus a fraction of the cost of storing the requested draws.
    pub const BASE_BUDGET: f64 = 5e4;
    pub const BUDGET_FRACTION: f64 = 0.05;
    /// A component above `MAX_DIMENSION` is searched in blocks of top-level coordinates: one, and as many more as the
    /// extra budget covers at this number of gradients for each.
    pub const EXTRA_BLOCK_BUDGET: f64 = 2e6;
    pub const GRADIENTS_PER_BLOCK: f64 = 250.0;
    /// The Laplace approximation is accurate at a draw if its log density is within
    /// `BASE_LAPLACE_ERROR + LAPLACE_ERROR_PER_COORDINATE × dimension`.
    pub const BASE_LAPLACE_ERROR: f64 = 1.0;
    pub const LAPLACE_ERROR_PER_COORDINATE: f64 = 0.1;
    /// Chains start from that approximation if it is accurate in this many lanes.
    pub const MIN_ACCURATE_LANES: usize = 6;
}

/// The estimates of autocorrelation in a window.
pub mod trace {
    /// The approximate number of traced coordinates.
    pub const COORDINATE_COUNT: usize = 64;
    pub const MAX_VARIABLE_COUNT: usize = 2 * COORDINATE_COUNT;
    pub const MAX_ELEMENTS_PER_VARIABLE: usize = COORDINATE_COUNT / 3;
    /// Only this many iterations at the end of a window are traced.
    pub const MAX_LENGTH: usize = 4000;
    /// A shorter series is treated as uncorrelated.
    pub const MIN_LENGTH: usize = 4;
    pub const MIN_AUTOCORRELATION: f64 = -0.9;
    /// Keeps the estimates finite: 1 − autocorrelation and the within-batch fraction of variance are at least this.
    pub const EPSILON: f64 = 1e-9;
    /// Replaces an autocorrelation time that is not finite.
    pub const FALLBACK_TIME: f64 = 1e9;
    /// Batch means use `LONG_BATCH_COUNT` batches in each lane from this length, and `SHORT_BATCH_COUNT` below it.
    pub const LONG_SERIES_LENGTH: usize = 100;
    pub const SHORT_BATCH_COUNT: usize = 2;
    pub const LONG_BATCH_COUNT: usize = 4;
    /// The multipliers of the selection bias of the two estimators.
    pub const LAG_BIAS_MULTIPLIER: f64 = 1.1;
    pub const BATCH_BIAS_MULTIPLIER: f64 = 1.8;
    /// The fraction of that bias that the conservative estimate removes.
    pub const CONSERVATIVE_BIAS_FRACTION: f64 = 0.5;
    /// Up to this autocorrelation time, the pooled estimate also serves as the within-lane one.
    pub const MAX_POOLED_TIME: f64 = 4.0;
    /// The weight of the log density's autocorrelation time against those of the coordinates.
    pub const LOG_DENSITY_TIME_WEIGHT: f64 = 0.5;
}

/// The lengths of windows, and the end of warm-up.
pub mod schedule {
    pub const FIRST_WINDOW_LENGTH: usize = 6;
    /// The approximate ratio of the lengths of consecutive windows.
    pub const WINDOW_GROWTH: f64 = 1.5;
    /// One part in this many of a fixed warm-up is reserved for the terminal window.
    pub const TERMINAL_DIVISOR: usize = 10;
    pub const MIN_WINDOW_COUNT: usize = 3;
    /// Chains have mixed in a window that is this many autocorrelation times long.
    pub const MIN_MIXING_TIMES: f64 = 4.0;
    /// After mixing, adaptation continues until it has cost this fraction of what it could still save.
    pub const ADAPTATION_COST_FRACTION: f64 = 0.2;
    /// The minimum number of evaluations for an effective draw.
    pub const IDEAL_EVALUATION_COUNT: f64 = 1.2;
    /// Separate modes are detected in windows of at least this length, and end warm-up in those above the next.
    pub const MIN_MULTIMODAL_LENGTH: usize = 20;
    pub const MULTIMODAL_STOP_LENGTH: usize = 100;
    /// Warm-up ends without mixing beyond these limits, and leaves the verdict to the run's diagnostics.
    pub const MAX_ITERATIONS: usize = 5000;
    pub const MAX_COST: f64 = 20e9;
    /// The limit on cost is at most that of this many evaluations, so that it is short for a small model.
    pub const MAX_EVALUATION_COUNT: f64 = 1e6;
    /// The limit on cost and unbounded growth end warm-up only from this number of windows.
    pub const MIN_WINDOWS_BEFORE_ABORT: usize = 8;
    /// The terminal window is at most one part in this many of the previous one, and at least the next.
    pub const TERMINAL_LENGTH_DIVISOR: usize = 3;
    pub const MIN_TERMINAL_LENGTH: usize = 8;
    /// The terminal window's estimates replace earlier ones only if the earlier autocorrelation time is below this,
    /// and has fallen to the next fraction.
    pub const MAX_REPLACEABLE_TIME: f64 = 4.0;
    pub const MAX_TERMINAL_TIME_RATIO: f64 = 0.7;
    /// The autocorrelations of chains that have not mixed are too uncertain for more thinning than this.
    pub const MAX_UNMIXED_THIN: usize = 20;
    /// Each further batch of chains runs for this many autocorrelation times, and at least the next, before it is used.
    pub const DECORRELATION_TIMES: f64 = 10.0;
    pub const MIN_DECORRELATION_ITERATIONS: usize = 10;
}

/// The growth of a coordinate's standard deviation over consecutive windows, which shows an improper posterior.
pub mod growth {
    /// Warm-up does not end after a window in which it grew by more than this factor.
    pub const MAX_WINDOW_RATIO: f64 = 3.0;
    /// Slice sampling, which would hide the growth, is tried only below this cumulative factor.
    pub const MAX_STABLE_FACTOR: f64 = 100.0;
    /// A larger cumulative factor is reported as unbounded drift.
    pub const DRIFT_FACTOR: f64 = 1e6;
    /// A larger cumulative factor ends warm-up.
    pub const ABORT_FACTOR: f64 = 1e30;
    /// In a shorter fixed warm-up, growth may be only the approach to the typical set.
    pub const MIN_FIXED_WARMUP: usize = 1000;
}

/// The restart of chains in regions of negligible mass.
pub mod outliers {
    /// The margin in log mass is `BASE_MARGIN` plus these multiples of the square roots of the dimension and of the
    /// number of coordinates without a gradient.
    pub const BASE_MARGIN: f64 = 15.0;
    pub const MARGIN_PER_SQRT_DIMENSION: f64 = 4.0;
    pub const MARGIN_PER_SQRT_NONSMOOTH: f64 = 10.0;
    /// The number of iterations over which squared gradients are summed.
    pub const GRADIENT_SAMPLE_COUNT: usize = 4;
    /// Keeps the logarithm of that sum finite.
    pub const MIN_SQUARED_GRADIENT: f64 = 1e-300;
    /// Up to this dimension, the best chain tries each coordinate of the others, for one evaluation each.
    pub const MAX_RECOMBINED_DIMENSION: usize = 300;
    /// Two optima are separate if the log density halfway between them is this far below both.
    pub const MIN_VALLEY_DEPTH: f64 = 2.0;
    /// Among this many distinct states of frozen integers, the best must be reached by the next number of chains.
    pub const MIN_RUGGED_STATE_COUNT: usize = 3;
    pub const MIN_CONFIRMING_LANE_COUNT: usize = 3;
}

/// The Laplace estimate of the mass around a chain.
pub mod regions {
    pub const MAX_EVALUATION_COUNT: usize = 100;
    pub const TOLERANCE: f64 = 0.02;
    pub const MAX_HESSIAN_DIMENSION: usize = 100;
    /// The assumed number of times that the Hessian is estimated until its step sizes fit.
    pub const HESSIAN_PASS_COUNT: usize = 2;
    /// Bounds the volume in a direction without curvature.
    pub const MIN_CURVATURE: f64 = 1e-12;
}

/// The search for mass at values of integers that no chain has visited.
pub mod probe {
    /// All values of a narrower range are compared. It must be below 32.
    pub const MAX_ENUMERATED_RANGE: f64 = 16.0;
    /// After this many batches of seven alternatives, the search stops at a fraction of the cost of the run.
    pub const MIN_BATCH_COUNT: usize = 2;
    pub const BUDGET_FRACTION: f64 = 0.05;
    /// An alternative with less than a thousandth of the mass is negligible.
    pub const MIN_LOG_MASS_RATIO: f64 = -7.0;
    /// The kernels reach an alternative whose log conditional probability is within this of its log mass.
    pub const MIN_LOG_BARRIER: f64 = 4.0;
    pub const MAX_MOVED_COUNT: usize = 4;
    /// A coordinate whose log scale changes by more than this is redrawn when its chain is moved.
    pub const MAX_LOG_SCALE_CHANGE: f64 = 1.0;
}

/// Trials of other kernels.
pub mod selection {
    /// A candidate must cost less than this fraction of the current kernels, since both estimates are noisy.
    pub const MAX_COST_RATIO: f64 = 0.75;
    /// A trial of slice sampling or NUTS must cost less than this fraction of the projected run.
    pub const MAX_TRIAL_COST_FRACTION: f64 = 0.15;

    pub const GIBBS_TRIAL_LENGTH: usize = 40;
    /// Finding the conditionals has a cost too, so the possible saving must be at least this.
    pub const GIBBS_MIN_SAVING: f64 = 2e6;

    pub const SLICE_TRIAL_LENGTH: usize = 200;
    pub const SLICE_MAX_DIMENSION: usize = super::assignment::MAX_PROPOSAL_DIMENSION;
    pub const SLICE_MIN_WINDOW_COUNT: usize = 7;
    /// HMC must have at least this autocorrelation time, and cost more than the next number of gradients.
    pub const SLICE_MIN_AUTOCORRELATION_TIME: f64 = 5.0;
    pub const SLICE_MIN_GRADIENTS_PER_ITERATION: f64 = 10.0;
    pub const SLICE_EVALUATIONS_PER_COORDINATE: f64 = 8.0;
    pub const SLICE_EVALUATION_OVERHEAD: f64 = 80.0;
    /// The trial is repeated when the cost of an effective draw has grown by this factor.
    pub const SLICE_RETRY_COST_RATIO: f64 = 2.0;

    pub const NUTS_MIN_AUTOCORRELATION_TIME: f64 = 8.0;
    /// The length of the trial, in autocorrelation times of HMC.
    pub const NUTS_TRIAL_TIMES: f64 = 5.0;
    /// The assumed cost of an iteration of NUTS over one of HMC.
    pub const NUTS_COST_RATIO: f64 = 4.0;
}

/// Independence Metropolis-Hastings with a proposal fitted by PMC.
pub mod independence {
    /// The measured cost of an effective draw with slow coordinates counts this many times against a fitted proposal.
    pub const SLOW_KERNEL_COST_MULTIPLIER: f64 = 4.0;
    use std::ops::RangeInclusive;

    /// The number of windows before a proposal is fitted, if the chains have mixed and if they have not.
    pub const MIXED_WINDOW_COUNT: usize = 7;
    pub const UNMIXED_WINDOW_COUNT: usize = 5;
    /// The cost of a step beyond that of the density.
    pub const STEP_BASE_COST: f64 = 100.0;
    pub const STEP_COST_PER_COORDINATE: f64 = 30.0;
    /// The autocorrelation under a good proposal.
    pub const BEST_AUTOCORRELATION: f64 = 0.4;
    /// The expected cost of a fit is a constant plus that of some steps.
    pub const FIT_BASE_COST: f64 = 5e5;
    pub const FIT_STEP_COUNT: f64 = 400.0;
    pub const MAX_FIT_COST: f64 = 3e10;
    /// The number of local iterations whose weights test the coverage of the proposal.
    pub const COVERAGE_ITERATIONS: usize = 10;
    /// A local draw whose weight is this many times the mean is in a region that the proposal does not cover.
    pub const UNCOVERED_WEIGHT_RATIO: f64 = 100.0;
    pub const TRIAL_LENGTH: usize = 32;
    /// The estimate of 1 − autocorrelation, as a fraction of the acceptance rate.
    pub const ACCEPTANCE_DISCOUNT: f64 = 0.75;
    /// The number of proposals for each lane that are evaluated in one call.
    pub const BUFFER_LENGTH: usize = 16;
    /// The weights are diagnosed whenever the number of proposals in each lane doubles within this range.
    pub const DIAGNOSED_PROPOSAL_COUNTS: RangeInclusive<usize> = 256..=4096;
    /// A chain stays at a point for about its weight over the mean. Up to this ratio, a heavy tail is harmless.
    pub const MAX_WEIGHT_RATIO: f64 = 20.0;
}

/// Independence Metropolis-Hastings from the normal approximation at the mode.
pub mod laplace {
    /// Below this cost of a density, warm-up is cheap, and its chains are a useful check on the proposal.
    pub const MIN_DENSITY_COST: f64 = 1e5;
    /// At this rate an effective draw takes three densities, which is about one gradient.
    pub const MIN_ACCEPTANCE_RATE: f64 = 0.5;
    pub const TRIAL_LENGTH: usize = super::independence::BUFFER_LENGTH;
    /// The batches of gradients that estimate the mean, and its largest Mahalanobis distance from the mode.
    pub const MEAN_BATCH_COUNT: usize = 4;
    pub const MAX_MEAN_DISTANCE: f64 = 2.0;
}

/// Diagnostics during sampling.
pub mod diagnostics {
    /// Running moments give no diagnostic from fewer draws.
    pub const MIN_DRAW_COUNT: f64 = 40.0;
    /// Beyond this many draws, frozen coordinates and separate modes are persistent.
    pub const PERSISTENT_DRAW_COUNT: f64 = 5000.0;
    /// A value or a standard deviation of this magnitude is unbounded drift.
    pub const DRIFT_MAGNITUDE: f64 = 1e100;
    /// More divergences than both limits suggest a region of some mass that the chains cannot enter.
    pub const MAX_DIVERGENCE_COUNT: u64 = 3;
    pub const MAX_DIVERGENCE_RATE: f64 = 0.002;
}

/// Weighted particles, and the evidence by annealing.
pub mod pmc {
    /// The maximum number of values that are drawn to test a proposal before its first particle is returned.
    pub const MAX_PREFETCHED_VALUES: usize = 4_000_000;
    /// The ESS that is prefetched, over the requested one.
    pub const PREFETCH_ESS_RATIO: f64 = 1.02;
    /// The effective draws that one weighted draw may stand for.
    pub const MAX_EFFECTIVE_WEIGHT: f64 = 8.0;
    /// How many times as long a run may continue to reach that.
    pub const MAX_HEAVY_WEIGHT_EXTENSION: f64 = 2.5;
    /// Draws are prefetched in chunks of this cost and at least this size. A timeout loses only the last chunk.
    pub const PREFETCH_CHUNK_COST: f64 = 1e8;
    pub const MIN_PREFETCH_CHUNK_SIZE: usize = 1024;
    /// The minimum number of draws that are returned after an interrupted warm-up.
    pub const MIN_SALVAGED_DRAW_COUNT: usize = 64;
    /// A round of PMC with this ESS bounds the log evidence from below, up to a margin and a number of standard errors.
    pub const MIN_BOUNDING_ESS: f64 = 30.0;
    pub const EVIDENCE_BOUND_MARGIN: f64 = 0.3;
    pub const EVIDENCE_BOUND_Z_SCORE: f64 = 4.0;
    /// The number of posterior draws in each lane from which annealing starts.
    pub const ANNEALING_DRAW_COUNT: usize = 300;
    pub const ANNEALING_BUDGET: f64 = 20e9;
    /// The target standard error of the log evidence is this over √ESS, and at most the next.
    pub const EVIDENCE_ERROR_SCALE: f64 = 2.0;
    pub const MAX_EVIDENCE_ERROR: f64 = 0.07;
}

/// The exact marginal of a count.
pub mod marginal {
    /// The maximum number of tabulated values over all counts.
    pub const MAX_TABLE_SIZE: f64 = 2e7;
    /// Probabilities below this fraction of the largest are trimmed from the tails.
    pub const MIN_RELATIVE_PROBABILITY: f64 = 1e-30;
    /// Log masses this far below the largest are 0 without being exponentiated.
    pub const MIN_RELATIVE_LOG_MASS: f64 = -80.0;
    /// The bisection for the exponential tilt: its range, its length, and its tolerance in units.
    pub const MAX_TILT: f64 = 1500.0;
    pub const MAX_BISECTION_STEPS: usize = 40;
    pub const MEAN_TOLERANCE: f64 = 0.1;
}

/// The search for overflow and cancellation beside the posterior's mass.
pub mod numerical_limits {
    /// The distances from a draw along one unconstrained coordinate. The last is beyond the range of `exp`.
    pub const DISTANCES: [f64; 6] = [4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0];
    /// A log-concave density is not probed if the first distance is this many times the range of the draws.
    pub const MIN_CONFINED_RANGES: f64 = 10.0;
    /// A region of unit width whose log density is this far below that of a draw has about 0.2% of the mass.
    pub const MAX_LOG_DENSITY_DROP: f64 = 6.0;
    /// Above this cost, the density is evaluated without its gradient.
    pub const MIN_EXPENSIVE_DENSITY_COST: f64 = 5e5;
    /// It changes every rounding error, and no accurate density.
    pub const RELATIVE_PERTURBATION: f64 = 1e-13;
    /// The rounding error of a log density that matters: absolute, and relative to its drop below that of a draw.
    pub const MAX_ROUNDOFF: f64 = 0.1;
    pub const MAX_RELATIVE_ROUNDOFF: f64 = 1e-6;
    /// Bisection ends after this many steps, or at this width relative to the distance.
    pub const BISECTION_COUNT: usize = 60;
    pub const BISECTION_TOLERANCE: f64 = 1e-3;
    /// The fraction of the lanes that must reach a limit, since one may start far in a tail.
    pub const MIN_LIMITED_FRACTION: f64 = 0.25;
    /// A direction is named by the coordinates whose squared components are at least this fraction of the mean.
    pub const MIN_RELATIVE_COMPONENT: f64 = 0.5;
}

/// The trial of Gibbs sampling of the model as written. Costs are also measured in its estimated sweeps.
pub mod unmarginalized {
    /// Unless it has ended, warm-up must have cost this much, since its first windows overestimate the run.
    pub const MIN_SPENT_SWEEPS: f64 = 500.0;
    pub const MIN_SPENT_COST: f64 = 1e8;
    /// The rest of the run must be projected to cost this much, which is a few trials.
    pub const MIN_REMAINING_SWEEPS: f64 = 15_000.0;
    pub const MIN_REMAINING_COST: f64 = 3e8;
    /// Its scales adapt for this many iterations. Its windows then double from that length, up to the next.
    pub const WARMUP_LENGTH: usize = 150;
    pub const MAX_WINDOW_LENGTH: usize = 20_000;
    /// Its outputs have mixed in a window that is this many autocorrelation times long.
    pub const MIN_MIXING_TIMES: f64 = 6.0;
    pub const MAX_TRACED_OUTPUT_COUNT: usize = 64;
    /// It covers an output that is within these fractions of its range and of its magnitude from that range.
    pub const COVERAGE_MARGIN: f64 = 0.25;
    pub const ROUNDING_MARGIN: f64 = 1e-9;
}

/// The trial of Hamiltonian dynamics on counts.
pub mod relaxation {
    /// It begins after this number of windows, if the autocorrelation time is above the next.
    pub const MIN_PRIOR_WINDOW_COUNT: usize = 4;
    pub const MIN_AUTOCORRELATION_TIME: f64 = 5.0;
    /// The number of iterations whose states show which counts are near a boundary.
    pub const STATE_COUNT: usize = 4;
    /// The variance of the surrogate's error that each attempt allows.
    pub const MAX_ERROR_VARIANCES: [f64; 3] = [1.5, 0.6, 0.2];
    /// After this number of its windows, an attempt fails if less than the next fraction of its moves survive rounding.
    pub const ADAPTATION_WINDOW_COUNT: usize = 4;
    pub const MIN_ROUNDING_ACCEPTANCE: f64 = 0.25;
}
