//! The one schedule of retries for initial points.

use essaim_math::{Lanes, Mask, columns};

/// Successive attempts multiply the initial scale by these values, cyclically. Small ones avoid overflow, and large
/// ones reach a support that excludes the center.
const SCALE_MULTIPLIERS: [f64; 12] = [1.0, 1.0, 0.5, 0.2, 0.03, 1e-3, 1.0, 1.0, 3.0, 0.1, 30.0, 1000.0];
/// The attempts of one cycle.
pub const INIT_CYCLE_LENGTH: usize = SCALE_MULTIPLIERS.len();

/// Fills each lane of `point` with its first feasible candidate, and returns those lanes. The others hold their first
/// candidate. `draw_candidate` gets the attempt's index and scale multiplier, and returns the feasible lanes.
pub fn retry_initial_points(
    point: &mut [Lanes],
    cycle_count: usize,
    mut draw_candidate: impl FnMut(usize, f64, &mut [Lanes]) -> Mask,
) -> Mask {
    let (mut candidate, mut feasible) = (point.to_vec(), Mask::NONE);
    for attempt in 0..cycle_count * INIT_CYCLE_LENGTH {
        let candidate_feasible =
            draw_candidate(attempt, SCALE_MULTIPLIERS[attempt % INIT_CYCLE_LENGTH], &mut candidate);
        let accepted = if attempt == 0 { Mask::ALL } else { candidate_feasible & !feasible };
        columns::copy_where(point, accepted, &candidate);
        feasible = feasible | candidate_feasible;
        if feasible == Mask::ALL {
            break;
        }
    }
    feasible
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retains_first_feasible_candidate_of_each_lane() {
        let mut point = [Lanes::ZERO];
        let feasible = retry_initial_points(&mut point, 1, |attempt, multiplier, candidate| {
            candidate[0] = Lanes::splat(multiplier);
            Mask::from_fn(|lane| attempt >= 2 * lane)
        });
        assert_eq!((feasible.count(), point[0].0), (6, [1.0, 0.5, 0.03, 1.0, 3.0, 30.0, 1.0, 1.0]));
    }
}
