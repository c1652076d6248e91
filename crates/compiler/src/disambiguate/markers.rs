//! Evidence for a model's dialect: the spellings that not every dialect has.

use essaim_syntax::{
    BoundsKind, CONDITIONAL, Call, DERIVATIVE, Expression, ExpressionKind, File, Operator, SyntaxVariant,
};

use super::walk::{SyntaxNode, walk_file};
use crate::dialect::Dialect::{self, Bugs, Jags, Nimble};
use crate::library::functions::Callee;
use crate::resolve::readings::RSignature;

type Dialects = &'static [Dialect];

/// The distributions and functions that are not in every dialect.
const NAME_MARKERS: &[(Dialects, &[&str])] = &[
    (
        &[Jags],
        &[
            "dbetabin",
            "dgen.gamma",
            "dmnorm.vcov",
            "dnchisqr",
            "dnormmix",
            "dnt",
            "dordered.logit",
            "dordered.probit",
            "dpick",
            "dround",
            "drw1",
            "dsample",
            "dscaled.gamma",
            "dscaled.wishart",
            "dsum",
        ],
    ),
    (
        &[Bugs],
        &[
            "car.normal",
            "car.proper",
            "dgeom",
            "dgeom0",
            "dgev",
            "dgpar",
            "dloglik",
            "dpois.conv",
            "gammap",
            "inprod2",
            "mv.car",
            "rand.walk",
            "ranked",
            "spatial.exp",
            DERIVATIVE,
        ],
    ),
    (
        &[Nimble],
        &[
            "dcar_normal",
            "dcar_proper",
            "dconstraint",
            "dhalfflat",
            "dinvgamma",
            "dinvwish",
            "dlkj_corr_cholesky",
            "dmvt",
            "expit",
            "iprobit",
            "stick_breaking",
            CONDITIONAL,
        ],
    ),
    (&[Jags, Bugs], &["dhyper", "dpar", "interp.lin"]),
    (&[Jags, Nimble], &["c", "dim", "dinterval", "ifelse", "length", "order", "rep", "t"]),
];

/// A spelling in the model, with the dialects that have it.
pub struct Marker {
    pub description: String,
    pub dialects: Dialects,
}

/// Returns the first marker for each set of dialects.
pub fn find_markers(file: &File) -> Vec<Marker> {
    let mut markers: Vec<Marker> = Vec::new();
    let mut add_marker = |dialects: Dialects, description: &str| {
        if markers.iter().all(|marker| marker.dialects != dialects) {
            markers.push(Marker { description: description.to_owned(), dialects });
        }
    };
    if !file.data.is_empty() {
        add_marker(&[Jags], "a data block");
    }
    if !file.declarations.is_empty() {
        add_marker(&[Jags], "`var`");
    }
    for &variant in &file.syntax_variants {
        let (dialects, description) = classify_syntax_variant(variant);
        add_marker(dialects, description);
    }
    let mut has_flat_prior = false;
    walk_file(file, &mut |node| match node {
        SyntaxNode::Distribution(call, bounds) => {
            has_flat_prior |= call.name.text == "dflat";
            if let Some(dialects) = find_name_dialects(call) {
                add_marker(dialects, &format!("`{}`", call.name.text));
            }
            if call.arguments.iter().any(|argument| argument.name.is_some()) {
                add_marker(&[Nimble], "named arguments");
            }
            if bounds.is_some_and(|bounds| bounds.kind == BoundsKind::Censoring) {
                add_marker(&[Bugs], "`C( , )`");
            }
        }
        SyntaxNode::Expression(Expression { kind: ExpressionKind::Call(call), .. }) => {
            if let Some(dialects) = classify_function(call) {
                add_marker(dialects, &format!("`{}`", call.name.text.trim_end_matches("()")));
            }
        }
        SyntaxNode::Expression(Expression { kind: ExpressionKind::Chain(_, rest), .. }) => {
            for (dialects, description) in rest.iter().filter_map(|&(operator, _)| classify_operator(operator)) {
                add_marker(dialects, description);
            }
        }
        SyntaxNode::Expression(Expression { kind: ExpressionKind::Index(..), .. }) => {
            add_marker(&[Nimble], "an indexed expression")
        }
        SyntaxNode::Expression(_) => {}
    });
    // NIMBLE adopted `dflat` from WinBUGS, so it counts for NIMBLE only beside a spelling of NIMBLE's own.
    if has_flat_prior && markers.iter().all(|marker| marker.dialects != [Nimble]) {
        markers.push(Marker { description: "`dflat`".to_owned(), dialects: &[Bugs] });
    }
    markers
}

fn classify_syntax_variant(variant: SyntaxVariant) -> (Dialects, &'static str) {
    match variant {
        SyntaxVariant::SemicolonAfterModel => (&[Bugs], "`model;`"),
        SyntaxVariant::PostfixBounds => (&[Jags, Bugs], "bounds after a distribution"),
        SyntaxVariant::TruncationCall => (&[Nimble], "`T(distribution, lower, upper)`"),
        SyntaxVariant::EqualsAssignment => (&[Jags, Nimble], "`=` for `<-`"),
        SyntaxVariant::ElementwiseLogic => (&[Nimble], "`&` or `|`"),
        SyntaxVariant::LoopWithoutBraces => (&[Nimble], "a loop without braces"),
        SyntaxVariant::IntegerSuffix => (&[Nimble], "an integer such as `1L`"),
        SyntaxVariant::KeywordAsName => (&[Bugs, Nimble], "a variable called `data` or `model`"),
    }
}

fn classify_operator(operator: Operator) -> Option<(Dialects, &'static str)> {
    use Operator::*;
    match operator {
        Add | Subtract | Multiply | Divide | Sequence => None,
        Remainder => Some((&[Nimble], "`%%`")),
        Power => Some((&[Jags, Nimble], "a power operator")),
        MatrixProduct => Some((&[Jags, Nimble], "`%*%`")),
        Or | And | Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual => {
            Some((&[Jags, Nimble], "a comparison or logical operator"))
        }
    }
}

fn find_name_dialects(call: &Call) -> Option<Dialects> {
    NAME_MARKERS.iter().find(|(_, names)| names.contains(&call.name.text.as_str())).map(|&(dialects, _)| dialects)
}

fn classify_function(call: &Call) -> Option<Dialects> {
    let name = call.name.text.as_str();
    let Some(callee) = Callee::from_name(name) else { return find_name_dialects(call) };
    match callee {
        Callee::Builtin(_) if name == "rank" && call.arguments.len() == 2 => Some(&[Bugs]),
        Callee::Node(_) => Some(&[Bugs]),
        Callee::Distribution { .. } if ["cdf.", "pdf.", "dev."].iter().any(|prefix| name.starts_with(prefix)) => {
            Some(&[Bugs])
        }
        Callee::Builtin(_) | Callee::User(_) | Callee::Index { .. } => find_name_dialects(call),
        // Keywords here do not indicate NIMBLE, because they are how any model disambiguates a single call.
        Callee::Distribution { .. } if RSignature::find(name).is_some() => Some(&[Jags, Nimble]),
        Callee::Distribution { .. } if name.ends_with("geom0") => None,
        Callee::Distribution { .. } => Some(&[Jags]),
    }
}

/// Returns the dialects that `markers` leave possible. A dialect is ruled out if another has all of its markers and
/// more, so a model that mixes dialects keeps each of them.
pub fn select_candidates(markers: &[Marker]) -> Vec<Dialect> {
    let has_all_markers_of = |dialect: Dialect, other: Dialect| {
        markers.iter().all(|marker| marker.dialects.contains(&dialect) || !marker.dialects.contains(&other))
    };
    let is_dominated = |dialect: Dialect| {
        Dialect::ALL.into_iter().any(|other| has_all_markers_of(other, dialect) && !has_all_markers_of(dialect, other))
    };
    Dialect::ALL.into_iter().filter(|&dialect| !is_dominated(dialect)).collect()
}
