//! The log-density trait, and its default implementations.

use essaim_math::{Lanes, Mask, Stream};

use crate::ParameterSpace;

/// A log density, evaluated in eight states at once.
///
/// A point is a slice with one [`Lanes`] for each coordinate. Continuous coordinates come first and are
/// unconstrained, with any Jacobian already in the density. Discrete coordinates follow. A log density of −∞ marks an
/// impossible state, and NaN an undefined one: both are rejected, and only the second is counted.
///
/// Only the first five methods are required. The others expose structure that some kernels can use.
pub trait Target: Send {
    /// The coordinates and their properties.
    fn space(&self) -> &ParameterSpace;

    /// A copy with separate buffers, for another thread.
    fn clone_box(&self) -> Box<dyn Target>;

    /// Writes dispersed initial points, and returns the lanes in which the density is finite. An `init_scale` of 1
    /// suits chains. Larger values search further for other modes.
    fn initialize_point(&mut self, point: &mut [Lanes], init_scale: f64, stream: &mut Stream) -> Mask;

    /// The log density, with every normalizing constant that is known.
    fn log_density(&mut self, point: &[Lanes]) -> Lanes;

    /// Computes the [`ParameterSpace::output_count`] values that are stored for a point. Some may be random.
    fn write_outputs(&mut self, point: &[Lanes], stream: &mut Stream, outputs: &mut [Lanes]);

    /// The log densities of several consecutive points. Override it if each call has a high overhead.
    fn log_densities(&mut self, points: &[Lanes], densities: &mut [Lanes]) {
        let dimension = self.space().dimension();
        for (index, density) in densities.iter_mut().enumerate() {
            *density = self.log_density(&points[index * dimension..][..dimension]);
        }
    }

    /// The log density, and its gradient in the continuous coordinates. Requires a [`ParameterSpace::gradient_cost`].
    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        gradient.fill(Lanes::splat(f64::NAN));
        self.log_density(point)
    }

    /// The same density with a cheaper gradient, which is 0 in the [`ParameterSpace::slow_coordinates`]. Its costs hold
    /// while those are unchanged. It exists if there are any.
    fn get_fast_view(&mut self) -> Option<&mut dyn Target> {
        None
    }

    /// Where the model itself excludes a point, as opposed to its arithmetic failing. Requires
    /// [`ParameterSpace::has_domain_check`].
    fn find_domain_violations(&mut self, _point: &[Lanes]) -> DomainViolations {
        DomainViolations::default()
    }

    /// Lets one evaluation use this many threads. The values do not depend on it.
    fn set_thread_count(&mut self, _thread_count: usize) {}

    /// The name of a coordinate, such as `b[2,1]`.
    fn coordinate_name(&self, coordinate: usize) -> String {
        format!("x[{}]", coordinate + 1)
    }

    /// Splits `coordinates` into classes whose members are independent of one another given all other coordinates,
    /// so that a kernel can update an entire class at once. The default puts each coordinate in a separate class.
    fn partition_sites(&self, coordinates: &[usize]) -> Vec<Box<dyn IndependentSites>> {
        coordinates
            .iter()
            .map(|&coordinate| Box::new(SingleSite { coordinate: [coordinate], target: self.clone_box() }) as _)
            .collect()
    }

    /// As [`Self::partition_sites`], for many evaluations while only `coordinates` change. The classes then read points
    /// that the [`Invariants`], if there are any, have extended.
    fn partition_varying_sites(&self, coordinates: &[usize]) -> SitePartition {
        SitePartition { classes: self.partition_sites(coordinates), invariants: None }
    }

    /// The discrete coordinates that [`Self::relax_counts`] accepts.
    fn find_smooth_counts(&self) -> Vec<SmoothCount> {
        Vec::new()
    }

    /// An extension of the density to real values of the coordinates `counts`.
    fn relax_counts(&self, _counts: &[usize]) -> Option<Box<dyn RelaxedDensity>> {
        None
    }

    /// The blocks among `coordinates` whose full conditional can be drawn exactly. No coordinate is in two.
    fn find_conditionals(&self, _coordinates: &[usize]) -> Vec<Box<dyn Conditional>> {
        Vec::new()
    }

    /// The labels that can be updated with their probabilities integrated out.
    fn find_collapsed_labels(&self) -> Option<Box<dyn CollapsedLabels>> {
        None
    }

    /// A target with the same distribution of outputs, in which every latent variable is a coordinate as it was written.
    /// Requires [`ParameterSpace::unmarginalized_sweep_cost`].
    fn build_unmarginalized(&self) -> Option<Box<dyn Target>> {
        None
    }

    /// The log density as an inner product of functions of `first` and functions of the other coordinates.
    fn factorize_low_rank(&self, _first: &[usize]) -> Option<Box<dyn LowRankLogDensity>> {
        None
    }

    /// The factors of the counts in one of the [`ParameterSpace::sum_constraints`], if only their sum couples them.
    fn find_count_factors(&self, _constraint_index: usize) -> Option<Box<dyn CountFactors>> {
        None
    }

    /// The prior of a continuous coordinate, if it is a factor of the density that depends on no other coordinate.
    fn find_prior(&self, _coordinate: usize) -> Option<Box<dyn Prior>> {
        None
    }

    /// The prior of all coordinates together, if it is proper and known apart from the likelihood.
    fn find_joint_prior(&self) -> Option<Box<dyn JointPrior>> {
        None
    }

    /// The independent components that are continuous and have at most `max_dimension` coordinates. It is empty if the
    /// density does not factorize.
    fn find_components(&self, _max_dimension: usize) -> Vec<Box<dyn Component>> {
        Vec::new()
    }

    /// The user-defined proposals.
    fn proposals(&self) -> Vec<Box<dyn Proposal>> {
        Vec::new()
    }
}

/// The prior of one top-level coordinate, on the scale of the target's coordinates.
pub trait Prior: Send {
    /// A central value.
    fn center(&self) -> f64;
    /// Draws a value in each lane. It is not finite if the prior is improper or the draw overflows.
    fn draw(&mut self, stream: &mut Stream) -> Lanes;
    /// The log density, Jacobian included, and its derivative.
    fn log_density_and_derivative(&mut self, values: Lanes) -> (Lanes, Lanes);
    /// A copy with separate buffers.
    fn clone_box(&self) -> Box<dyn Prior>;
}

/// The prior of all coordinates, on the scale of the target's coordinates.
pub trait JointPrior: Send {
    /// Overwrites consecutive points with independent draws.
    fn draw_points(&mut self, points: &mut [Lanes], stream: &mut Stream);
    /// The normalized log densities of consecutive points, Jacobian included.
    fn log_densities(&mut self, points: &[Lanes], densities: &mut [Lanes]);
    /// Maps each coordinate of consecutive points, on its own, to the scale on which the likelihood was written.
    fn constrain_points(&self, _points: &mut [Lanes]) {}
}

/// Continuous coordinates with a log density of their own.
pub trait Component: Send {
    /// The members.
    fn coordinates(&self) -> &[usize];
    /// The log density of the members' `values` up to a constant, and its gradient in them.
    fn log_density_and_gradient(&mut self, values: &[Lanes], gradient: &mut [Lanes]) -> Lanes;
    /// The estimated cost of one call.
    fn cost(&self) -> f64;
    /// A copy with separate buffers.
    fn clone_box(&self) -> Box<dyn Component>;
}

/// The lanes in which a point has no positive density in exact arithmetic.
#[derive(Clone, Copy, Debug, Default)]
pub struct DomainViolations {
    /// A function has an invalid argument, such as the logarithm of a negative number.
    pub undefined: Mask,
    /// A value is outside the support of its distribution, or violates a constraint.
    pub out_of_support: Mask,
}

/// Coordinates that are independent of one another given the rest.
pub trait IndependentSites: Send {
    /// The members.
    fn coordinates(&self) -> &[usize];
    /// For each member, the part of the log density that depends on it.
    fn log_densities(&mut self, point: &[Lanes], densities: &mut [Lanes]);
    /// The estimated cost of one call.
    fn cost(&self) -> f64;
    /// A copy for another thread.
    fn clone_box(&self) -> Box<dyn IndependentSites>;
}

/// The result of [`Target::partition_varying_sites`].
pub struct SitePartition {
    /// The classes of conditionally independent coordinates.
    pub classes: Vec<Box<dyn IndependentSites>>,
    /// What they share.
    pub invariants: Option<Box<dyn Invariants>>,
}

/// The intermediate values of some densities that do not depend on the coordinates that are being updated.
pub trait Invariants: Send {
    /// Appends them to `point`.
    fn append_values(&mut self, point: &mut Vec<Lanes>);
    /// The estimated cost of one call.
    fn cost(&self) -> f64;
}

/// A discrete coordinate in which the density is the restriction of a smooth function.
#[derive(Clone, Copy, Debug)]
pub struct SmoothCount {
    /// Its index.
    pub coordinate: usize,
    /// The density is 0 outside them. They may be tighter than those of the [`ParameterSpace`].
    pub bounds: (f64, f64),
}

/// A log density that is smooth in some counts within their bounds, and is about that of the target at integers.
pub trait RelaxedDensity: Send {
    /// The log density at a point of the target, and its gradient in the continuous coordinates and then in the counts.
    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes;
    /// The estimated cost of one call.
    fn cost(&self) -> f64;
    /// A copy with separate buffers.
    fn clone_box(&self) -> Box<dyn RelaxedDensity>;
}

/// A class of one coordinate, evaluated through the full log density.
struct SingleSite {
    coordinate: [usize; 1],
    target: Box<dyn Target>,
}

impl IndependentSites for SingleSite {
    fn coordinates(&self) -> &[usize] {
        &self.coordinate
    }
    fn log_densities(&mut self, point: &[Lanes], densities: &mut [Lanes]) {
        densities[0] = self.target.log_density(point);
    }
    fn cost(&self) -> f64 {
        self.target.space().density_cost
    }
    fn clone_box(&self) -> Box<dyn IndependentSites> {
        Box::new(Self { coordinate: self.coordinate, target: self.target.clone_box() })
    }
}

/// The joint distribution of a block of coordinates given all the others.
pub trait Conditional: Send {
    /// The block.
    fn coordinates(&self) -> &[usize];
    /// Whether the block is missing data, such as labels or censored times, and not parameters.
    fn is_latent(&self) -> bool;
    /// Replaces the block's coordinates by an exact draw.
    fn draw(&mut self, point: &mut [Lanes], stream: &mut Stream);
    /// The normalized log density of the block's coordinates, on the scale of the target's.
    fn log_density(&mut self, point: &[Lanes]) -> Lanes;
    /// The estimated cost of one draw.
    fn cost(&self) -> f64;
    /// A copy for another thread.
    fn clone_box(&self) -> Box<dyn Conditional>;
}

/// Discrete coordinates, and the Dirichlet and beta variables that are their probabilities.
pub trait CollapsedLabels: Send {
    /// The coordinates of both, in ascending order.
    fn coordinates(&self) -> &[usize];
    /// Updates the labels with the probabilities integrated out, then draws the probabilities.
    fn update(&mut self, point: &mut [Lanes], stream: &mut Stream);
    /// The estimated cost of one update.
    fn cost(&self) -> f64;
}

/// A log density that is Σₖ aₖ(first coordinates) bₖ(other coordinates).
pub trait LowRankLogDensity: Send {
    /// The number of products.
    fn rank(&self) -> usize;
    /// Writes the aₖ and the bₖ of a point.
    fn evaluate_factors(&mut self, point: &[Lanes], first: &mut [Lanes], other: &mut [Lanes]);
}

/// The univariate factors of counts whose sum is fixed.
pub trait CountFactors: Send {
    /// Whether the factors are the same in every state, so that their values can be cached.
    fn are_state_independent(&self) -> bool;
    /// For each count of the set, in order, the part of the log density that depends on it.
    fn log_densities(&mut self, point: &[Lanes], densities: &mut [Lanes]);
    /// A copy for another thread.
    fn clone_box(&self) -> Box<dyn CountFactors>;
}

/// A distribution for the next value of some coordinates, given the current point.
pub trait Proposal: Send {
    /// The coordinates that it moves.
    fn coordinates(&self) -> &[usize];
    /// Overwrites those coordinates of `to`. A draw outside their support is NaN, and must count as impossible.
    fn draw(&mut self, from: &[Lanes], to: &mut [Lanes], stream: &mut Stream);
    /// The normalized log density of that move, on the scale of the target's coordinates.
    fn log_density(&mut self, from: &[Lanes], to: &[Lanes]) -> Lanes;
    /// Whether every value in the support can be proposed from `from`.
    fn covers_support(&mut self, from: &[Lanes]) -> Mask;
    /// A copy for another thread.
    fn clone_box(&self) -> Box<dyn Proposal>;
}
