//! The macros in which distributions are defined.

/// Defines a static for each distribution, and the list `ALL`. A definition has the form
///
/// ```text
/// NAME [as Family] ["name", "alias"] "description" ValueKind (parameter: Domain, …) { method(inputs) formula; … }
/// ```
///
/// where each formula implements a method of `DistributionImpl`, and has the parameters in scope.
macro_rules! define_distributions {
    ($(
        $name:ident $(as $family:ident)? [$($alias:literal),+] $description:literal $kind:ident $parameters:tt
        { $($method:ident $inputs:tt $body:expr;)* }
    )*) => {
        pub static ALL: &[&super::Distribution] = &[$(&$name),*];
        $(#[doc = $description]
        pub static $name: super::Distribution = {
            struct Implementation;
            #[allow(unused_variables, reason = "few formulas use every parameter")]
            impl super::definition::DistributionImpl for Implementation {
                $(define_method!($method $inputs $parameters $body);)*
            }
            super::Distribution {
                names: &[$($alias),+],
                description: $description,
                family: select_family!($($family)?),
                kind: super::ValueKind::$kind,
                parameters: define_parameters!($parameters),
                implementation: &Implementation,
            }
        };)*
    };
}

macro_rules! select_family {
    () => {
        super::Family::Other
    };
    ($family:ident) => {
        super::Family::$family
    };
}

macro_rules! define_parameters {
    (($($name:ident: $domain:ident),*)) => {
        &[$(super::definition::Parameter { name: stringify!($name), domain: super::domain::Domain::$domain }),*]
    };
}

/// Expands a formula to a method of `DistributionImpl`. `$p` is the parameter list.
macro_rules! define_method {
    (support() $p:tt $body:expr) => {
        define_method!(@ support() [Expr<'t>; 2], $p, arguments, super::definition::convert_bounds($body, arguments.graph));
    };
    (ln_density($x:ident) $p:tt $body:expr) => {
        define_method!(@ ln_density($x: Expr<'t>) Expr<'t>, $p, arguments, $body);
    };
    (ln_joint_density($x:ident) $p:tt $body:expr) => {
        define_method!(@ ln_joint_density($x: &[Expr<'t>]) Expr<'t>, $p, arguments, $body);
    };
    (location() $p:tt $body:expr) => {
        define_method!(@ location() Expr<'t>, $p, arguments, super::definition::IntoExpr::into_expr($body, arguments.graph));
    };
    (element_locations() $p:tt $body:expr) => {
        define_method!(@ element_locations() Vec<Expr<'t>>, $p, arguments, $body);
    };
    (draw_elements() $p:tt $body:expr) => {
        define_method!(@ draw_elements() Option<Vec<Expr<'t>>>, $p, arguments, Some($body));
    };
    (infer_extents() $p:tt $body:expr) => {
        define_method!(@ infer_extents() Result<crate::shape::Extents, String>, $p, arguments, $body);
    };
    (find_structural_zeros() $p:tt $body:expr) => {
        define_method!(@ find_structural_zeros() Vec<usize>, $p, arguments, $body);
    };
    (parameter_constraint() $p:tt $body:expr) => {
        define_method!(@ parameter_constraint() Option<super::definition::ParameterConstraint<'t>>, $p, arguments, {
            let (log_indicator, message) = $body;
            Some(super::definition::ParameterConstraint { log_indicator, message })
        });
    };
    ($method:ident() $p:tt $body:expr) => {
        define_method!(@ $method() Option<Expr<'t>>, $p, arguments, Option::from($body));
    };
    ($method:ident($tail:ident, $x:ident) $p:tt $body:expr) => {
        define_method!(@ $method($tail: essaim_special::Tail, $x: Expr<'t>) Option<Expr<'t>>, $p, arguments, Some($body));
    };
    (@ $method:ident($($input:ident: $type:ty),*) $output:ty, ($($name:ident: $domain:ident),*), $arguments:ident, $body:expr) => {
        fn $method<'t>(&self, $arguments: super::definition::Arguments<'_, 't>, $($input: $type),*) -> $output {
            let [$($name),*] = $arguments.values else { unreachable!("the argument count was checked") };
            $(let $name = unpack_argument!($domain, $name);)*
            $body
        }
    };
}

/// Converts a `Value` to the type that formulas use for its domain: a slice, a matrix or a scalar.
macro_rules! unpack_argument {
    (RealVector, $value:ident) => {
        &$value.items[..]
    };
    (PositiveVector, $value:ident) => {
        &$value.items[..]
    };
    (Weights, $value:ident) => {
        &$value.items[..]
    };
    (Ordered, $value:ident) => {
        &$value.items[..]
    };
    (ConstantVector, $value:ident) => {
        &$value.items[..]
    };
    (PositiveDefinite, $value:ident) => {
        crate::symmetric_matrix::SymmetricMatrix::new(&$value.items)
    };
    ($scalar:ident, $value:ident) => {
        $value.items[0]
    };
}
