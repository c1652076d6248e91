//! The result of the E step at one group of points.

use essaim_math::Lanes;

use super::{LAYER_COUNT, Mixture};

/// The output of [`Mixture::compute_responsibilities`].
pub(crate) struct Responsibilities {
    pub terms: Vec<ComponentTerm>,
    /// The probability that a point came from each radial layer.
    pub layers: [Lanes; LAYER_COUNT],
    /// The whitened coordinates, component by component.
    pub(super) whitened: Vec<Lanes>,
    /// A scratch buffer with one element for each coordinate of the layout.
    pub(super) offsets: Vec<Lanes>,
}

/// One component's term of the density at a point.
#[derive(Clone, Default)]
pub(crate) struct ComponentTerm {
    /// The probability that the point came from the component.
    pub responsibility: Lanes,
    /// The responsibility times the expected precision of the radial distribution.
    pub precision_weight: Lanes,
    pub squared_distance: Lanes,
    /// Scratch: first the log of the layers' common factor, then that factor relative to its maximum.
    pub(super) scale: Lanes,
    pub(super) layers: [Lanes; LAYER_COUNT],
}

impl Responsibilities {
    pub fn new(mixture: &Mixture) -> Self {
        let coordinate_count = mixture.layout.coordinates.len();
        Self {
            terms: vec![ComponentTerm::default(); mixture.component_count()],
            layers: Default::default(),
            whitened: vec![Lanes::ZERO; coordinate_count * mixture.component_count()],
            offsets: vec![Lanes::ZERO; coordinate_count],
        }
    }

    /// The point in the whitened coordinates of one component.
    pub fn whitened(&self, component_index: usize) -> &[Lanes] {
        &self.whitened[component_index * self.offsets.len()..][..self.offsets.len()]
    }

    /// Returns the index of the component with the highest responsibility in `lane`.
    pub fn find_most_probable_component(&self, lane: usize) -> usize {
        let get_responsibility = |index: &usize| self.terms[*index].responsibility[lane];
        (0..self.terms.len()).max_by(|a, b| get_responsibility(a).total_cmp(&get_responsibility(b))).unwrap_or(0)
    }
}
