//! Single-site slice sampling. One evaluation serves a class of conditionally independent coordinates.

use essaim_math::{LANES, Lanes, Mask, Stream};
use essaim_target::{IndependentSites, Target};
use serde::{Deserialize, Serialize};

use crate::adaptation::robbins_monro::MAX_SCALE;
use crate::cache::Cache;
use crate::domain::Domain;
use crate::{AdaptationWindow, ChainState, KernelStats, Transition};

/// The maximum length of an interval, in widths. Lanes wait for the slowest, so it is small and the width is large.
const MAX_INTERVAL_WIDTHS: usize = 6;
/// After this many shrinkage steps an interval has collapsed, and the coordinate keeps its value.
const MAX_SHRINKAGE_STEPS: usize = 200;
const INITIAL_WIDTH: f64 = 2.0;
/// The target width over the mean distance moved, which is about a third of the slice.
const WIDTH_TO_DISTANCE_RATIO: f64 = 5.0;
/// The lower bound on the target width, as a fraction of the current width.
const MIN_WIDTH_RATIO: f64 = 1e-6;
const SETUP_COST_PER_SITE: f64 = 80.0;
const EVALUATION_COST_PER_SITE: f64 = 30.0;

/// A slice step for each coordinate, by stepping out and shrinking (Neal 2003, figures 3 and 5).
///
/// An integer is treated as a real that is uniform on the unit interval around it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slice {
    coordinates: Vec<usize>,
    /// In the order of the sites of `classes`.
    widths: Vec<f64>,
    /// The weight of each step in the geometric moving average of the widths. It is 0 outside a window.
    adaptation_rate: f64,
    #[serde(skip)]
    classes: Cache<Vec<Box<dyn IndependentSites>>>,
    #[serde(skip)]
    searches: Cache<Vec<SliceSearch>>,
    #[serde(skip)]
    log_densities: Vec<Lanes>,
}

/// The search for the next value of one coordinate.
struct SliceSearch {
    coordinate: usize,
    domain: Domain,
    initial_value: Lanes,
    /// The slice is where the log density exceeds this.
    log_threshold: Lanes,
    /// The lower and the upper bound of the interval.
    bounds: [Lanes; 2],
    /// The number of times that each bound may still step out.
    remaining_steps: [Lanes; 2],
    candidate: Lanes,
    active: Mask,
}

impl SliceSearch {
    fn new(
        coordinate: usize,
        domain: Domain,
        value: Lanes,
        log_density: Lanes,
        width: f64,
        stream: &mut Stream,
    ) -> Self {
        let initial_value = domain.dequantize(value, stream);
        let lower_bound = initial_value.map(|value| value - width * stream.uniform());
        let lower_steps = Lanes::from_fn(|_| stream.below(MAX_INTERVAL_WIDTHS) as f64);
        Self {
            coordinate,
            domain,
            initial_value,
            log_threshold: log_density + stream.ln_uniforms(),
            bounds: [lower_bound, lower_bound + width],
            remaining_steps: [lower_steps, -lower_steps + (MAX_INTERVAL_WIDTHS - 1) as f64],
            candidate: initial_value,
            active: Mask::ALL,
        }
    }

    /// Writes the candidate to `point`, or the initial value in lanes where the candidate is out of bounds.
    fn write_candidate(&self, point: &mut [Lanes]) {
        let value = self.domain.quantize(self.candidate);
        point[self.coordinate] = self.domain.contains(value).select(value, self.domain.quantize(self.initial_value));
    }

    fn is_in_slice(&self, log_density: Lanes) -> Mask {
        self.domain.contains(self.domain.quantize(self.candidate)) & self.log_threshold.simd_lt(log_density)
    }

    fn can_step_out(&self, bound_index: usize) -> Mask {
        self.remaining_steps[bound_index].mask_where(|step_count| step_count > 0.0)
    }

    /// Moves a bound by `step` in the lanes where it is inside the slice.
    fn step_out(&mut self, bound_index: usize, step: f64, log_density: Lanes) {
        let inside = self.active & self.is_in_slice(log_density);
        self.bounds[bound_index] = inside.select(self.candidate + step, self.candidate);
        self.remaining_steps[bound_index] = self.remaining_steps[bound_index] - 1.0;
        self.active = inside & self.can_step_out(bound_index);
    }

    fn draw_candidate(&mut self, stream: &mut Stream) {
        let [lower, upper] = &self.bounds;
        for lane in self.active.lanes() {
            self.candidate[lane] = lower[lane] + (upper[lane] - lower[lane]) * stream.uniform();
        }
    }

    /// Ends the search where the candidate is in the slice, and makes it a bound elsewhere.
    fn shrink_interval(&mut self, log_density: Lanes) {
        self.active = self.active & !self.is_in_slice(log_density);
        let is_below = self.candidate.simd_lt(self.initial_value);
        self.bounds[0] = is_below.select(self.candidate, self.bounds[0]);
        self.bounds[1] = is_below.select(self.bounds[1], self.candidate);
    }
}

/// Returns the next width, after the lanes have moved by `displacements`.
fn adapt_width(width: f64, displacements: Lanes, adaptation_rate: f64) -> f64 {
    let target_width = WIDTH_TO_DISTANCE_RATIO * displacements.map(f64::abs).sum() / LANES as f64;
    let ratio = target_width.max(MIN_WIDTH_RATIO * width) / width;
    (width * ratio.powf(adaptation_rate)).min(MAX_SCALE)
}

impl Slice {
    pub(crate) const NAME: &str = "slice";

    /// A kernel for any coordinates that are not under a sum constraint.
    pub fn new(coordinates: Vec<usize>) -> Self {
        Self {
            widths: vec![INITIAL_WIDTH; coordinates.len()],
            coordinates,
            adaptation_rate: 0.0,
            classes: Cache::default(),
            searches: Cache::default(),
            log_densities: Vec::new(),
        }
    }
}

impl Transition for Slice {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn describe(&self, parameters: &str, _: bool) -> String {
        format!("Slice sampling updates {parameters}, one at a time.")
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        let ChainState { point, stream, .. } = state;
        let (searches, log_densities) = (self.searches.get_or_init(Vec::new), &mut self.log_densities);
        let mut remaining_widths = self.widths.as_mut_slice();
        let is_any_active = |searches: &[SliceSearch]| searches.iter().any(|search| search.active.any());
        for class in self.classes.get_or_init(|| target.partition_sites(&self.coordinates)) {
            let site_count = class.coordinates().len();
            let widths = remaining_widths.split_off_mut(..site_count).unwrap_or_default();
            log_densities.resize(site_count, Lanes::ZERO);
            class.log_densities(point, log_densities);
            stats.count_density(class.cost() + SETUP_COST_PER_SITE * site_count as f64);
            searches.clear();
            searches.extend(class.coordinates().iter().enumerate().map(|(site, &coordinate)| {
                let domain = Domain::new(target.space(), coordinate);
                SliceSearch::new(coordinate, domain, point[coordinate], log_densities[site], widths[site], stream)
            }));
            let mut evaluate = |searches: &[SliceSearch], log_densities: &mut [Lanes], stats: &mut KernelStats| {
                searches.iter().for_each(|search| search.write_candidate(point));
                class.log_densities(point, log_densities);
                stats.count_density(class.cost() + EVALUATION_COST_PER_SITE * site_count as f64);
            };

            for (bound_index, direction) in [(0, -1.0), (1, 1.0)] {
                searches.iter_mut().for_each(|search| search.active = search.can_step_out(bound_index));
                while is_any_active(searches) {
                    searches.iter_mut().for_each(|search| search.candidate = search.bounds[bound_index]);
                    evaluate(searches, log_densities, stats);
                    for ((search, &log_density), &width) in searches.iter_mut().zip(&*log_densities).zip(&*widths) {
                        search.step_out(bound_index, direction * width, log_density);
                    }
                }
            }

            searches.iter_mut().for_each(|search| search.active = Mask::ALL);
            for _ in 0..MAX_SHRINKAGE_STEPS {
                searches.iter_mut().for_each(|search| search.draw_candidate(stream));
                evaluate(searches, log_densities, stats);
                for (search, &log_density) in searches.iter_mut().zip(&*log_densities) {
                    stats.undefined_count += (search.active & log_density.mask_where(f64::is_nan)).count() as u64;
                    search.shrink_interval(log_density);
                }
                if !is_any_active(searches) {
                    break;
                }
            }

            for (search, width) in searches.iter_mut().zip(widths) {
                search.candidate = search.active.select(search.initial_value, search.candidate);
                search.write_candidate(point);
                if self.adaptation_rate > 0.0 {
                    *width = adapt_width(*width, search.candidate - search.initial_value, self.adaptation_rate);
                }
            }
        }
        state.invalidate_cache();
    }

    fn begin_window(&mut self, window: &AdaptationWindow, _: &mut dyn Target, _: &mut ChainState, _: &mut KernelStats) {
        self.adaptation_rate = 1.0 / (1.0 + window.index as f64);
    }

    fn end_window(&mut self, _: &AdaptationWindow, _: f64, _: &mut KernelStats) {
        self.adaptation_rate = 0.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moves_width_toward_multiple_of_distance_and_keeps_it_positive() {
        assert!((adapt_width(1.0, Lanes::splat(-20.0), 0.5) - 10.0).abs() < 1e-12);
        assert_eq!(adapt_width(1.0, Lanes::ZERO, 1.0), MIN_WIDTH_RATIO);
    }
}
