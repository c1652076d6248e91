//! Plots as lists of marks. `plots.js` chooses the axes and draws the marks.

use maud::{Markup, PreEscaped, Render, html};

use super::coordinates::Coordinates;

/// The geometry of a mark.
#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    /// A polyline through the points.
    Line,
    /// This number of polylines, with shared x coordinates and concatenated y coordinates.
    Lines(usize),
    /// This number of polylines, concatenated in both coordinates.
    Segments(usize),
    /// Bars from 0, as wide as the step of x.
    Bars,
    /// Narrow bars from 0, for a probability mass function.
    Stems,
    /// Large dots.
    Dots,
    /// Small translucent dots, jittered along an integer axis.
    Scatter,
    /// The area between y and these upper bounds.
    Band(&'a [f64]),
    /// Line segments from y to these upper bounds.
    Ranges(&'a [f64]),
    /// A dashed horizontal line at y.
    ReferenceLine,
}

/// An entry of the palette in `plots.js`.
#[derive(Clone, Copy)]
pub(super) enum Color {
    Primary,
    Light,
    Accent,
    Muted,
    /// A different color for each polyline.
    Categorical,
}

/// The scale of an axis.
#[derive(Clone, Copy)]
pub(super) enum Scale {
    Linear,
    Integer,
    Logarithmic,
}

#[derive(Clone, Copy)]
struct Axis<'a> {
    label: &'a str,
    scale: Scale,
}

/// A builder for a `figure` element.
pub(super) struct Plot<'a> {
    title: &'a str,
    x_axis: Axis<'a>,
    y_axis: Axis<'a>,
    is_wide: bool,
    /// The markup of the marks, the legend entries and the row labels.
    children: String,
}

impl<'a> Plot<'a> {
    pub fn new(title: &'a str) -> Self {
        let axis = Axis { label: "", scale: Scale::Linear };
        Self { title, x_axis: axis, y_axis: axis, is_wide: false, children: String::with_capacity(1024) }
    }

    pub fn with_x_axis(self, label: &'a str, scale: Scale) -> Self {
        Self { x_axis: Axis { label, scale }, ..self }
    }

    pub fn with_y_axis(self, label: &'a str, scale: Scale) -> Self {
        Self { y_axis: Axis { label, scale }, ..self }
    }

    /// Makes the plot span two columns of the grid.
    pub fn with_double_width(self) -> Self {
        Self { is_wide: true, ..self }
    }

    /// Adds a mark on top of the previous ones.
    pub fn add_mark(mut self, shape: Shape, color: Color, x: Coordinates, y: &[f64]) -> Self {
        let (shape_name, line_count, upper_bounds) = match shape {
            Shape::Line => ("lines", None, None),
            Shape::Lines(line_count) => ("lines", Some(line_count), None),
            Shape::Segments(line_count) => ("segments", Some(line_count), None),
            Shape::Bars => ("bars", None, None),
            Shape::Stems => ("stems", None, None),
            Shape::Dots => ("dots", None, None),
            Shape::Scatter => ("scatter", None, None),
            Shape::Band(upper_bounds) => ("band", None, Some(Coordinates::Values(upper_bounds))),
            Shape::Ranges(upper_bounds) => ("ranges", None, Some(Coordinates::Values(upper_bounds))),
            Shape::ReferenceLine => ("reference", None, None),
        };
        let mark = html! {
            i data-shape=(shape_name) data-color=(color) data-lines=[line_count]
                data-x=(x) data-y=(Coordinates::Values(y)) data-upper=[upper_bounds] {}
        };
        mark.render_to(&mut self.children);
        self
    }

    /// Adds a dashed horizontal line at `y`.
    pub fn add_reference_line(self, color: Color, y: f64) -> Self {
        self.add_mark(Shape::ReferenceLine, color, Coordinates::from_constant(f64::NAN), &[y])
    }

    pub fn add_legend_entry(mut self, color: Color, label: &str) -> Self {
        html! { i data-legend=(label) data-color=(color) {} }.render_to(&mut self.children);
        self
    }

    /// Labels the x coordinates 1, 2, 3 and so on, and transposes the plot so that the labels are horizontal.
    pub fn add_row_labels(mut self, labels: impl Iterator<Item = impl Render>) -> Self {
        html! { @for label in labels { i data-row=(label) {} } }.render_to(&mut self.children);
        self
    }
}

impl Render for Plot<'_> {
    fn render(&self) -> Markup {
        html! {
            figure.wide[self.is_wide] data-x=(self.x_axis.label) data-x-scale=(self.x_axis.scale)
                data-y=(self.y_axis.label) data-y-scale=(self.y_axis.scale) {
                figcaption { (self.title) }
                (PreEscaped(&self.children))
            }
        }
    }
}

impl Scale {
    /// The scale for the values of a variable.
    pub fn for_values(is_discrete: bool) -> Self {
        if is_discrete { Self::Integer } else { Self::Linear }
    }
}

impl Render for Scale {
    fn render_to(&self, buffer: &mut String) {
        buffer.push_str(match self {
            Self::Linear => "linear",
            Self::Integer => "integer",
            Self::Logarithmic => "log",
        });
    }
}

impl Render for Color {
    fn render_to(&self, buffer: &mut String) {
        buffer.push_str(match self {
            Self::Primary => "primary",
            Self::Light => "light",
            Self::Accent => "accent",
            Self::Muted => "muted",
            Self::Categorical => "categorical",
        });
    }
}
