//! The abstract syntax tree. Dialects that differ only in spelling give the same tree.

/// A range of bytes in the model's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The first byte.
    pub start: usize,
    /// One past the last byte.
    pub end: usize,
}

/// A name with its span.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    /// The name as written.
    pub text: String,
    /// Its source location.
    pub span: Span,
}

/// A complete model file.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// The user-defined functions and distributions.
    pub definitions: Vec<UserDefinition>,
    /// The `var` declarations.
    pub declarations: Vec<Declaration>,
    /// The `data` block, empty if there is none.
    pub data: Vec<Statement>,
    /// The `model` block.
    pub model: Vec<Statement>,
    /// The dialect-specific syntax that the text uses and the tree does not show, without duplicates.
    pub syntax_variants: Vec<SyntaxVariant>,
    /// The text that the spans refer to.
    pub source: String,
}

/// `function y <- name(parameters) { body }` or `distribution x ~ name(parameters) { body }`
#[derive(Clone, Debug, PartialEq)]
pub struct UserDefinition {
    /// Whether it is a function or a distribution.
    pub kind: UserDefinitionKind,
    /// The name by which it is called.
    pub name: Name,
    /// The result of a function, or the random variable of a distribution with its extents.
    pub value: Declaration,
    /// The formal parameters.
    pub parameters: Vec<Parameter>,
    /// The relations.
    pub body: Vec<Statement>,
}

/// What a [`UserDefinition`] defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserDefinitionKind {
    /// `function`
    Function,
    /// `distribution`
    Distribution {
        /// Whether `integer` precedes the random variable.
        is_integer: bool,
    },
}

/// A formal parameter: `x`, `v[]` or `A[, ]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// Its name.
    pub name: Name,
    /// Its number of dimensions, 0 for a scalar.
    pub rank: usize,
}

/// The counter of the loop that represents `if (condition) body`, as `for (if in 1:if(condition)) body`. The function
/// of the same name maps the condition to 0 or 1.
pub const CONDITIONAL: &str = "if()";

/// The function that represents `D(x, t) <- formula`, as `x <- DERIVATIVE(formula, t)`.
pub const DERIVATIVE: &str = "D()";

/// Syntax that not every dialect has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyntaxVariant {
    /// `model;`
    SemicolonAfterModel,
    /// `dfoo() T(lower, upper)`, or the same with `C` or `I`.
    PostfixBounds,
    /// `T(dfoo(), lower, upper)`
    TruncationCall,
    /// `x = formula`
    EqualsAssignment,
    /// `&` or `|`
    ElementwiseLogic,
    /// `for (i in 1:n) relation`
    LoopWithoutBraces,
    /// A variable called `data` or `model`.
    KeywordAsName,
    /// `1L`
    IntegerSuffix,
}

/// One entry of `var`.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    /// The variable.
    pub name: Name,
    /// Its extents, none for a scalar.
    pub extents: Vec<Expression>,
}

/// A loop or a relation.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// `for (counter in values) { body }`
    For {
        /// The loop's counter.
        counter: Name,
        /// The sequence that it iterates over.
        values: Expression,
        /// The statements inside.
        body: Vec<Statement>,
    },
    /// `target <- formula` or `target ~ distribution`
    Relation(Box<Relation>),
}

/// The definition of a variable, or of a part of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    /// What is defined.
    pub target: Subset,
    /// How it is defined.
    pub definition: Definition,
    /// The span of the entire relation.
    pub span: Span,
}

/// The right side of a relation.
#[derive(Clone, Debug, PartialEq)]
pub enum Definition {
    /// `<-` or `=`. A link on the left is represented as a call of its inverse: `log(x) <- e` is `x <- exp(e)`.
    Formula(Expression),
    /// `~`
    Distribution(Call, Option<Bounds>),
}

/// `T(lower, upper)` or the same with `C` or `I`.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounds {
    /// The letter that was written.
    pub kind: BoundsKind,
    /// The lower bound, if given.
    pub lower: Option<Expression>,
    /// The upper bound, if given.
    pub upper: Option<Expression>,
}

/// What bounds on a distribution mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoundsKind {
    /// `T`
    Truncation,
    /// `C`
    Censoring,
    /// `I`, which is one or the other depending on the parameters.
    Interval,
    /// The ends of a uniform prior, where they may refer to other such priors. No text parses to it.
    Support,
}

/// A variable with its indices.
#[derive(Clone, Debug, PartialEq)]
pub struct Subset {
    /// The variable.
    pub name: Name,
    /// Empty for a bare name. `None` is an empty index, so `x[]` has one `None`.
    pub indices: Vec<Option<Expression>>,
    /// The name and the brackets.
    pub span: Span,
}

/// A function or a distribution with its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// What is called.
    pub name: Name,
    /// Its arguments, in the order written.
    pub arguments: Vec<Argument>,
    /// The name and the parentheses.
    pub span: Span,
}

/// An argument, named as in `sd = 2` or not.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// The name before `=`.
    pub name: Option<Name>,
    /// The value.
    pub value: Expression,
}

/// An expression with its span.
#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    /// Its variant.
    pub kind: ExpressionKind,
    /// Its source location, without the parentheses around it.
    pub span: Span,
    /// Whether it is enclosed in parentheses.
    pub is_parenthesized: bool,
}

/// The forms of an expression.
#[derive(Clone, Debug, PartialEq)]
pub enum ExpressionKind {
    /// A literal.
    Number(f64),
    /// A variable or a loop counter.
    Subset(Subset),
    /// A function call.
    Call(Call),
    /// `(expression)[indices]`, where `None` is an empty index.
    Index(Box<Expression>, Vec<Option<Expression>>),
    /// `-x`
    Negate(Box<Expression>),
    /// `!x`
    Not(Box<Expression>),
    /// A first operand, then operators of one precedence, applied from the left. A sum of thousands of terms is
    /// thus one level deep.
    Chain(Box<Expression>, Vec<(Operator, Expression)>),
}

/// A binary operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variant names are self-explanatory")]
pub enum Operator {
    Or,
    And,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    MatrixProduct,
    Remainder,
    Sequence,
    Power,
}
