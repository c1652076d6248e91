//! The trial of moving counts together with the continuous coordinates. Given many counts, their rates can hardly move,
//! and given the rates, the counts move by a random walk.

use essaim_mcmc::{Kernel, RelaxedHamiltonian, Sweep};

use super::window::{WindowRunner, WindowStats};
use crate::kernel_assignment::assign_kernels_beside_relaxation;
use crate::thresholds::relaxation;

#[derive(Default)]
pub(super) struct RelaxationTrial {
    attempt_count: usize,
    /// The number of windows when the kernel was last built or removed.
    first_window: usize,
    /// The kernels before the trial, while it runs.
    previous_sweep: Option<Sweep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TrialStatus {
    /// A kernel was built, so the windows must start short again.
    Started,
    /// The kernels are too new for warm-up to end, or to be compared with others.
    Adapting,
    Inactive,
}

fn should_relax(window_count: usize, autocorrelation_time: f64) -> bool {
    window_count >= relaxation::MIN_PRIOR_WINDOW_COUNT && autocorrelation_time > relaxation::MIN_AUTOCORRELATION_TIME
}

/// The limit rises to its full value while the kernel adapts.
fn has_attempt_failed(window_count: usize, rounding_acceptance: f64) -> bool {
    let progress = (window_count - 1) as f64 / (relaxation::ADAPTATION_WINDOW_COUNT - 1) as f64;
    rounding_acceptance < progress.min(1.0) * relaxation::MIN_ROUNDING_ACCEPTANCE
}

impl RelaxationTrial {
    /// Relaxes the counts of slow chains. If too few moves survive rounding, it tries fewer counts, and then none.
    pub fn update_kernels(&mut self, runner: &mut WindowRunner, window: &WindowStats) -> TrialStatus {
        let window_count = runner.window_count - self.first_window;
        let relaxed = runner.kernel.local_kernels.find_relaxed_kernel();
        let acceptance = relaxed.map(|(_, relaxed)| relaxed.compute_rounding_acceptance());
        match acceptance {
            Some(rate) if has_attempt_failed(window_count, rate) => {
                runner.kernel.local_kernels = self.previous_sweep.take().expect("a trial is running");
                if self.start_attempt(runner) { TrialStatus::Started } else { TrialStatus::Adapting }
            }
            Some(_) if window_count < relaxation::ADAPTATION_WINDOW_COUNT => TrialStatus::Adapting,
            None if self.attempt_count == 0
                && should_relax(window_count, window.mixing.autocorrelation_time)
                && self.start_attempt(runner) =>
            {
                TrialStatus::Started
            }
            _ => TrialStatus::Inactive,
        }
    }

    /// Returns whether it added a kernel.
    fn start_attempt(&mut self, runner: &mut WindowRunner) -> bool {
        let max_error_variance = relaxation::MAX_ERROR_VARIANCES.get(self.attempt_count);
        (self.attempt_count, self.first_window) = (self.attempt_count + 1, runner.window_count);
        let (Some(&max_error_variance), Some(hmc @ Kernel::Hamiltonian(_))) =
            (max_error_variance, runner.kernel.local_kernels.kernels.last().cloned())
        else {
            return false;
        };
        let counts: Vec<usize> = runner.target.find_smooth_counts().iter().map(|count| count.coordinate).collect();
        if counts.is_empty() {
            return false;
        }
        let mut points = Vec::new();
        for _ in 0..relaxation::STATE_COUNT {
            runner.kernel.apply_transition(runner.target, &mut runner.batch);
            points.push(runner.batch.point().to_vec());
        }
        runner.stats += runner.batch.take_stats();
        let relaxed = RelaxedHamiltonian::try_new(
            runner.target,
            hmc.coordinates(),
            &points,
            max_error_variance,
            &mut runner.stats,
        );
        let Some(relaxed) = relaxed else { return false };
        let mut sweep = assign_kernels_beside_relaxation(runner.target, &runner.kernel.local_kernels, &counts);
        sweep.kernels.insert(sweep.kernels.len() - 1, relaxed.into());
        self.previous_sweep = Some(std::mem::replace(&mut runner.kernel.local_kernels, sweep));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relaxes_only_chains_that_stay_slow() {
        assert!(should_relax(5, 20.0) && !should_relax(5, 2.0) && !should_relax(2, 20.0));
    }

    #[test]
    fn abandons_attempt_sooner_if_fewer_moves_survive_rounding() {
        assert_eq!([1, 2, 3, 9].map(|window_count| has_attempt_failed(window_count, 0.1)), [false, false, true, true]);
        assert!(has_attempt_failed(2, 0.0) && !has_attempt_failed(9, 0.3));
    }
}
