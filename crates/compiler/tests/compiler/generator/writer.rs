//! Writes a random model, starting from its observations and creating each parameter at its first use.

use essaim_data::{Array, Data};
use essaim_math::Stream;

use super::grammar;

/// The kinds of value that are scalars and can be latent.
const SCALAR_KINDS: &str = "RPUCLB";

// The probabilities of the generator's choices. Changing one changes the model of every seed.
const UNOBSERVED_BRANCH_PROBABILITY: f64 = 0.4;
const MISSING_VALUES_PROBABILITY: f64 = 0.3;
const EXPRESSION_PROBABILITY: f64 = 0.45;
const INLINE_EXPRESSION_PROBABILITY: f64 = 0.7;
const VARIABLE_REUSE_PROBABILITY: f64 = 0.3;
const NEW_PARAMETER_PROBABILITY: f64 = 0.85;
const LEAF_PARAMETER_PROBABILITY: f64 = 0.3;
const COVARIATE_PROBABILITY: f64 = 0.3;
const VECTOR_ELEMENT_PROBABILITY: f64 = 0.25;
const INDEPENDENT_ELEMENTS_PROBABILITY: f64 = 0.3;
const MARKOV_CHAIN_PROBABILITY: f64 = 0.4;
const IMPUTED_COVARIATE_PROBABILITY: f64 = 0.2;
const IMPROPER_PRIOR_PROBABILITY: f64 = 0.05;
const LATENT_INDEX_PROBABILITY: f64 = 0.3;
const ROW_MEAN_PROBABILITY: f64 = 0.3;

/// The loops that a variable is defined in.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Plate {
    Global,
    /// k in 1:K
    Group,
    /// i in 1:N
    Row,
    /// j in 1:n[i], within the rows
    Cell,
}

impl Plate {
    fn list_counters(self) -> Vec<String> {
        let counters: &[&str] = [&[][..], &["k"], &["i"], &["i", "j"]][self as usize];
        counters.iter().map(|&counter| counter.to_owned()).collect()
    }
}

#[derive(Clone)]
struct Variable {
    name: String,
    kind: char,
    plate: Plate,
}

impl Variable {
    /// Formats a reference to the value at `indices` of its plate.
    fn format_reference(&self, mut indices: Vec<String>) -> String {
        let rank = usize::from("VWSQDM".contains(self.kind)) + usize::from(self.kind == 'M');
        indices.extend(vec!["1:K".to_owned(); rank]);
        if indices.is_empty() { self.name.clone() } else { format!("{}[{}]", self.name, indices.join(", ")) }
    }

    fn format_loop_reference(&self) -> String {
        self.format_reference(self.plate.list_counters())
    }
}

pub enum MissingPattern {
    Complete,
    Random,
    /// Missing wherever the named censoring indicator is not 0.
    Censored(String),
}

/// A model and its constants, before its observations are simulated.
pub struct ModelTemplate {
    pub text: String,
    pub data: Data,
    /// The variables that `~` defines.
    pub stochastic_names: Vec<String>,
    pub observed: Vec<(String, MissingPattern)>,
}

impl ModelTemplate {
    pub fn new(mut stream: Stream, is_jags_compatible: bool) -> Self {
        let group_count = 2 + stream.below(2);
        let row_count = [3, 3, 4, 5, 6, 19][stream.below(6)];
        let mut writer = ModelWriter {
            template: ModelTemplate {
                text: String::new(),
                data: Data::default(),
                stochastic_names: Vec::new(),
                observed: Vec::new(),
            },
            statements: Vec::new(),
            variables: Vec::new(),
            plate_sizes: [1, group_count, row_count, 3 * row_count],
            production_bias: [1, 2, 3, 6, 12][stream.below(5)],
            remaining_depth: [2, 2, 2, 3, 3, 4][stream.below(6)],
            remaining_latent_count: [3, 5, 8, 18][stream.below(4)],
            declaration_count: 0,
            is_jags_compatible,
            stream,
        };
        writer.write_model();
        writer.template
    }
}

struct ModelWriter {
    template: ModelTemplate,
    statements: Vec<String>,
    /// The variables whose definitions are complete, so that a reference to one cannot create a cycle.
    variables: Vec<Variable>,
    /// The maximum element count of each plate.
    plate_sizes: [usize; 4],
    /// The exponent that favors the first productions, to which the compiler's passes apply.
    production_bias: i32,
    /// The remaining nesting depth of expressions and priors.
    remaining_depth: usize,
    /// The remaining number of latent scalars.
    remaining_latent_count: usize,
    declaration_count: usize,
    is_jags_compatible: bool,
    stream: Stream,
}

impl ModelWriter {
    fn write_model(&mut self) {
        self.write_design();
        for _ in 0..[1, 1, 1, 2][self.stream.below(4)] {
            self.write_observation();
            self.remaining_latent_count += 3;
        }
        if self.draw_bernoulli(UNOBSERVED_BRANCH_PROBABILITY) {
            let kind = self.choose_item(&['R', 'P', 'C', 'L', 'V', 'U']);
            let plate = self.choose_item(&[Plate::Global, Plate::Group]);
            self.define_stochastic(kind, plate);
        }
        let mut lines = String::new();
        while !self.statements.is_empty() {
            lines += &format!("  {}\n", self.statements.swap_remove(self.stream.below(self.statements.len())));
        }
        self.template.text = format!("model {{\n{lines}}}\n");
    }

    fn write_design(&mut self) {
        let [_, group_count, row_count, _] = self.plate_sizes;
        let mut draw_integers =
            |max_value: usize| (0..row_count).map(|_| 1.0 + self.stream.below(max_value) as f64).collect::<Vec<_>>();
        let group_indices = draw_integers(group_count);
        let mut row_lengths = draw_integers(3);
        row_lengths[0] = 3.0;
        // The adjacency graph is a path.
        let (adjacent, degree) =
            if group_count == 2 { (vec![2., 1.], vec![1., 1.]) } else { (vec![2., 1., 3., 2.], vec![1., 2., 1.]) };
        let weights = vec![1.5; adjacent.len()];
        let design =
            [("K", vec![group_count as f64]), ("N", vec![row_count as f64]), ("g", group_indices), ("n", row_lengths)];
        for (name, values) in
            design.into_iter().chain([("adjacent", adjacent), ("degree", degree), ("weights", weights)])
        {
            self.template.data.insert(name, Array::vector(values));
        }
    }

    fn write_observation(&mut self) {
        let plate = self.choose_item(&[Plate::Row, Plate::Row, Plate::Row, Plate::Cell, Plate::Group, Plate::Global]);
        let small_plate = if plate == Plate::Cell || self.plate_sizes[2] > 6 { Plate::Group } else { plate };
        match self.stream.below(16) {
            0 | 1 => {
                let kind = self.choose_item(&['R', 'P', 'P', 'C']);
                let time = self.define_stochastic(kind, small_plate);
                let cutpoints = self.choose_item(&["$p", "$P", "$p", "c($U, 1 + $P)"]);
                let indicator = self.define_observation(
                    &format!("dinterval({}, {cutpoints})", time.format_loop_reference()),
                    small_plate,
                );
                self.template.observed.push((time.name, MissingPattern::Censored(indicator)));
            }
            2 => {
                let kind = self.choose_item(&['R', 'P']);
                let exact = self.define_stochastic(kind, small_plate).format_loop_reference();
                let digits = self.stream.below(2);
                self.define_observation(&format!("dround({exact}, {digits})"), small_plate);
            }
            3 => {
                let kind = self.choose_item(&['R', 'C', 'C', 'P']);
                let summands = self.define_stochastic(kind, Plate::Group);
                let terms: Vec<String> =
                    (1..=self.plate_sizes[1]).map(|k| summands.format_reference(vec![k.to_string()])).collect();
                self.define_observation(&format!("dsum({})", terms.join(", ")), Plate::Global);
            }
            4 if !self.is_jags_compatible => {
                let distribution = self.choose_item(&["dloglik(-$R^2)", "dconstraint($R < $R)", "dloglik(-$P)"]);
                self.define_observation(distribution, plate);
            }
            _ => {
                let kind = self.choose_item(&"RRRRRCCCCBBBPPLLUVVQSDM".chars().collect::<Vec<_>>());
                let is_scalar = SCALAR_KINDS.contains(kind);
                let variable = self.define_stochastic(kind, if is_scalar { plate } else { small_plate });
                let allows_missing = is_scalar
                    || (kind == 'V' && !self.is_jags_compatible && !self.statements.last().unwrap().contains("drw1"));
                let has_missing = allows_missing && self.draw_bernoulli(MISSING_VALUES_PROBABILITY);
                self.template
                    .observed
                    .push((variable.name, if has_missing { MissingPattern::Random } else { MissingPattern::Complete }));
            }
        }
    }

    fn draw_bernoulli(&mut self, probability: f64) -> bool {
        self.stream.uniform() < probability
    }

    fn choose_item<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.stream.below(options.len())].clone()
    }

    /// Draws one production from `list`, or returns `None` if it has none.
    fn choose_production(&mut self, list: &'static str) -> Option<&'static str> {
        let is_allowed =
            |production: &&str| !(production.is_empty() || self.is_jags_compatible && production.starts_with('!'));
        let productions: Vec<&str> = list.split("; ").filter(is_allowed).collect();
        let production =
            productions.get((self.stream.uniform().powi(self.production_bias) * productions.len() as f64) as usize)?;
        Some(production.strip_prefix('!').unwrap_or(production))
    }

    fn declare_variable(&mut self, kind: char, plate: Plate) -> Variable {
        self.declaration_count += 1;
        Variable { name: format!("{}{}", kind.to_ascii_lowercase(), self.declaration_count), kind, plate }
    }

    fn add_relation(&mut self, plate: Plate, relation: String) {
        self.statements.push(match plate {
            Plate::Global => relation,
            Plate::Group => format!("for (k in 1:K) {{ {relation} }}"),
            Plate::Row => format!("for (i in 1:N) {{ {relation} }}"),
            Plate::Cell => format!("for (i in 1:N) {{ for (j in 1:n[i]) {{ {relation} }} }}"),
        });
    }

    /// Expands each `$` placeholder of `production`.
    fn expand_production(&mut self, production: &str, plate: Plate) -> String {
        let outer_depth = self.remaining_depth;
        self.remaining_depth = outer_depth.saturating_sub(1);
        let mut pieces = production.split('$');
        let mut expansions = Vec::<String>::new();
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let value = match piece.chars().next().unwrap() {
                digit @ '1'..='9' => expansions[digit as usize - '1' as usize].clone(),
                kind if kind.is_lowercase() => self.generate_constant(kind.to_ascii_uppercase()),
                kind => self.generate_value(kind, plate),
            };
            text += &format!("{value}{}", &piece[1..]);
            expansions.extend((!piece.starts_with(|letter: char| letter.is_ascii_digit())).then_some(value));
        }
        self.remaining_depth = outer_depth;
        text
    }

    fn generate_value(&mut self, kind: char, plate: Plate) -> String {
        match kind {
            'X' | 'N' => return self.generate_covariate(kind, plate),
            'O' => {
                return self.expand_production(if self.plate_sizes[1] == 2 { "$R" } else { "c($R, $1 + $P)" }, plate);
            }
            'T' => return self.define_stochastic('S', Plate::Group).name,
            _ => {}
        }
        if (kind == 'Z' || self.remaining_depth > 0 && self.draw_bernoulli(EXPRESSION_PROBABILITY))
            && let Some(production) = self.choose_production(grammar::get_expression_productions(kind))
        {
            return self.generate_expression(kind, production, plate);
        }
        let reusable: Vec<Variable> = self.variables.iter().filter(|reusable| reusable.kind == kind).cloned().collect();
        let defining_plate =
            self.choose_item(&[Plate::Global, Plate::Global, Plate::Global, Plate::Group, Plate::Group, plate, plate]);
        let size = self.plate_sizes[defining_plate as usize] * if SCALAR_KINDS.contains(kind) { 1 } else { 3 };
        let variable = if !reusable.is_empty() && self.draw_bernoulli(VARIABLE_REUSE_PROBABILITY) {
            self.choose_item(&reusable)
        } else if size <= self.remaining_latent_count
            && self.draw_bernoulli(if self.remaining_depth > 0 {
                NEW_PARAMETER_PROBABILITY
            } else {
                LEAF_PARAMETER_PROBABILITY
            })
        {
            self.remaining_latent_count -= size;
            return self.generate_parameter(kind, defining_plate, plate);
        } else if self.draw_bernoulli(COVARIATE_PROBABILITY) {
            return self.generate_covariate(kind, plate);
        } else {
            return self.generate_constant(kind);
        };
        self.generate_reference(&variable, plate)
    }

    /// Returns an inline expression, or a reference to a new deterministic variable.
    fn generate_expression(&mut self, kind: char, production: &str, plate: Plate) -> String {
        if self.draw_bernoulli(INLINE_EXPRESSION_PROBABILITY) {
            return format!("({})", self.expand_production(production, plate));
        }
        let variable = self.declare_variable(kind, plate);
        let left = variable.format_loop_reference();
        let links = [("exp($R)", "log"), ("ilogit($R)", "logit"), ("phi($R)", "probit")];
        let relation = match links.iter().find(|link| link.0 == production) {
            Some((_, link)) => format!("{link}({left}) <- {}", self.expand_production("$R", plate)),
            None => format!("{left} <- {}", self.expand_production(production, plate)),
        };
        self.add_relation(plate, relation);
        self.variables.push(variable);
        left
    }

    /// Defines a parameter in `defining_plate`, and returns a reference to it from `plate`.
    fn generate_parameter(&mut self, kind: char, defining_plate: Plate, plate: Plate) -> String {
        let vector = ["RV", "US", "CQ", "BD"].iter().find_map(|pair| pair.strip_prefix(kind)?.chars().next());
        if let Some(vector) =
            vector.filter(|_| defining_plate == Plate::Group && self.draw_bernoulli(VECTOR_ELEMENT_PROBABILITY))
        {
            let name = self.define_stochastic(vector, Plate::Global).name;
            return format!("{name}[{}]", self.generate_group_index(plate));
        }
        if kind == 'W' || (kind == 'V' && self.draw_bernoulli(INDEPENDENT_ELEMENTS_PROBABILITY)) {
            return format!("{}[]", self.define_stochastic(if kind == 'W' { 'P' } else { 'R' }, Plate::Group).name);
        }
        let transition = self
            .choose_production(grammar::get_transition_productions(kind))
            .filter(|_| defining_plate == Plate::Row && self.draw_bernoulli(MARKOV_CHAIN_PROBABILITY));
        let variable = match transition {
            Some(transition) => self.define_markov_chain(kind, transition),
            None => self.define_stochastic(kind, defining_plate),
        };
        // A covariate with a distribution, so that its missing values are imputed.
        if transition.is_none()
            && defining_plate == Plate::Row
            && SCALAR_KINDS.contains(kind)
            && self.draw_bernoulli(IMPUTED_COVARIATE_PROBABILITY)
        {
            self.template.observed.push((variable.name.clone(), MissingPattern::Random));
        }
        self.generate_reference(&variable, plate)
    }

    fn define_stochastic(&mut self, kind: char, plate: Plate) -> Variable {
        let variable = self.declare_variable(kind, plate);
        let improper = self.choose_production(grammar::get_improper_productions(kind)).filter(|_| {
            plate == Plate::Global && self.remaining_depth < 2 && self.draw_bernoulli(IMPROPER_PRIOR_PROBABILITY)
        });
        let distribution = improper.or(self.choose_production(grammar::get_distribution_productions(kind))).unwrap();
        let relation =
            format!("{} ~ {}", variable.format_loop_reference(), self.expand_production(distribution, plate));
        self.add_relation(plate, relation);
        self.template.stochastic_names.push(variable.name.clone());
        self.variables.push(variable.clone());
        variable
    }

    fn define_markov_chain(&mut self, kind: char, transition: &str) -> Variable {
        let variable = self.declare_variable(kind, Plate::Row);
        let distribution = self.choose_production(grammar::get_distribution_productions(kind)).unwrap();
        let name = &variable.name;
        let first = self.expand_production(distribution, Plate::Global);
        let recurrence = self.expand_production(transition, Plate::Row).replace('@', &format!("{name}[i - 1]"));
        self.statements
            .extend([format!("{name}[1] ~ {first}"), format!("for (i in 2:N) {{ {name}[i] {recurrence} }}")]);
        self.template.stochastic_names.push(name.clone());
        self.variables.push(variable.clone());
        variable
    }

    /// Defines an observed variable without children, and returns its name.
    fn define_observation(&mut self, distribution: &str, plate: Plate) -> String {
        let variable = self.declare_variable('Y', plate);
        let relation =
            format!("{} ~ {}", variable.format_loop_reference(), self.expand_production(distribution, plate));
        self.add_relation(plate, relation);
        self.template.stochastic_names.push(variable.name.clone());
        self.template.observed.push((variable.name.clone(), MissingPattern::Complete));
        variable.name
    }

    /// Returns an index from 1 to K, which may be latent.
    fn generate_group_index(&mut self, plate: Plate) -> String {
        match plate {
            _ if self.remaining_depth > 0 && self.draw_bernoulli(LATENT_INDEX_PROBABILITY) => {
                self.expand_production("$L", plate)
            }
            Plate::Global => self.generate_constant('L'),
            Plate::Group => "k".to_owned(),
            _ => "g[i]".to_owned(),
        }
    }

    fn generate_reference(&mut self, variable: &Variable, plate: Plate) -> String {
        let indices = match variable.plate {
            Plate::Global => Vec::new(),
            Plate::Group => vec![self.generate_group_index(plate)],
            defining_plate if defining_plate <= plate => defining_plate.list_counters(),
            Plate::Row if "RPU".contains(variable.kind) && self.draw_bernoulli(ROW_MEAN_PROBABILITY) => {
                return format!("mean({}[])", variable.name);
            }
            Plate::Row => vec![self.generate_group_index(plate)],
            Plate::Cell if plate == Plate::Row => vec!["i".to_owned(), "n[i]".to_owned()],
            Plate::Cell => vec!["1".to_owned(), self.generate_group_index(plate)],
        };
        variable.format_reference(indices)
    }

    /// Draws from a few values, so that rows are often identical.
    fn draw_number(&mut self, kind: char) -> f64 {
        match kind {
            'R' | 'V' => self.choose_item(&[0.0, 0.0, 0.31, -0.57, 1.0, -1.13, 0.83]),
            'X' => self.choose_item(&[0.0, 1.0, -0.73, 0.41, 1.27, -1.0]),
            'P' | 'W' => self.choose_item(&[1.0, 1.0, 0.5, 2.0, 0.71, 1.37, 2.9]),
            'U' => self.choose_item(&[0.5, 0.23, 0.81, 0.37]),
            'C' | 'N' => 1.0 + self.stream.below(4) as f64,
            'B' => f64::from(self.draw_bernoulli(0.7)),
            _ => 1.0 + self.stream.below(self.plate_sizes[1]) as f64,
        }
    }

    fn generate_constant(&mut self, kind: char) -> String {
        let group_count = self.plate_sizes[1];
        let (extents, values): (_, Vec<f64>) = match kind {
            'V' | 'W' => (
                vec![group_count],
                (0..group_count).map(|index| self.draw_number(kind) + 0.07 * index as f64).collect(),
            ),
            'S' => (vec![group_count], [0.25, if group_count == 2 { 0.75 } else { 0.25 }, 0.5][..group_count].to_vec()),
            'D' => (vec![group_count], [1.0, 0.0, 1.0][..group_count].to_vec()),
            'M' => {
                let off_diagonal = self.choose_item(&[0.0, 0.3, -0.2]);
                let entry = |index: usize| {
                    if index.is_multiple_of(group_count + 1) { 1.0 + 0.1 * index as f64 } else { off_diagonal }
                };
                (vec![group_count, group_count], (0..group_count * group_count).map(entry).collect())
            }
            _ => {
                let number = self.draw_number(kind);
                return if number < 0.0 { format!("({number})") } else { number.to_string() };
            }
        };
        let variable = self.declare_variable(kind, Plate::Global);
        self.template.data.insert(&variable.name, Array { extents, values });
        variable.name
    }

    fn generate_covariate(&mut self, kind: char, plate: Plate) -> String {
        if plate == Plate::Global || !"RPUCLBXN".contains(kind) {
            return self.generate_constant(kind);
        }
        let variable = self.declare_variable(kind, plate);
        let extents =
            if plate == Plate::Cell { vec![self.plate_sizes[2], 3] } else { vec![self.plate_sizes[plate as usize]] };
        let values = (0..self.plate_sizes[plate as usize]).map(|_| self.draw_number(kind)).collect();
        self.template.data.insert(&variable.name, Array { extents, values });
        variable.format_loop_reference()
    }
}
