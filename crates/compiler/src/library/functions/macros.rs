//! The macros in which functions are defined. Each defines a list with the name that is given first.

macro_rules! define_scalar_functions {
    ($list:ident; $($names:tt ($($parameter:ident),*) $description:literal => $body:expr;)*) => {
        pub static $list: &[Function] = &[$(Function {
            names: &$names,
            parameters: &[$(stringify!($parameter)),*],
            description: $description,
            body: FunctionBody::Scalar(|arguments| {
                let &[$($parameter),*] = arguments else { unreachable!("the argument count was checked") };
                $body
            }),
        }),*];
    };
}

macro_rules! define_array_functions {
    ($list:ident; $($names:tt $parameters:tt $description:literal => $body:expr;)*) => {
        pub static $list: &[Function] = &[$(Function {
            names: &$names,
            parameters: &$parameters,
            description: $description,
            body: FunctionBody::Array($body),
        }),*];
    };
}
