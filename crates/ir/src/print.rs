//! The printer: SSA-style listings of subgraphs, and inline formulas.

use std::fmt::{self, Formatter, Write};

use crate::{AffineValue, Expr, ExprGraph, NodeArena, NodeId, Op};

/// `Display` prints deeper nodes as `%id`, since a graph with sharing is exponentially large as a tree.
const MAX_INLINE_DEPTH: usize = 4;
/// `Display` elides the operands of a node after this many.
const MAX_INLINE_OPERAND_COUNT: usize = 8;

impl ExprGraph {
    /// Returns a listing with one line for each node that `roots` depend on, in ascending order of [`NodeId`].
    ///
    /// ```
    /// use essaim_ir::{ExprGraph, Interval};
    ///
    /// let graph = ExprGraph::default();
    /// let x = graph.add_input(Interval::UNIT, false);
    /// let expected = "\
    /// %0 = input  ; real [0, 1]
    /// %1 = square(%0 - 3)  ; real [4, 9]
    /// return -0.5*%1";
    /// assert_eq!(graph.format_listing(&[(x - 3.0).square() * -0.5]), expected);
    /// ```
    pub fn format_listing<'g>(&'g self, roots: &[Expr<'g>]) -> String {
        fmt::from_fn(|formatter| write_listing(formatter, self, roots)).to_string()
    }
}

/// Prints a formula. Inputs and deep subexpressions appear as `%id`.
impl fmt::Display for Expr<'_> {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        let arena = self.graph.arena();
        let mut printer = Printer { formatter, arena: &arena, max_operand_count: MAX_INLINE_OPERAND_COUNT };
        printer.write_value(self.affine, MAX_INLINE_DEPTH)
    }
}

/// Prints the listing of [`ExprGraph::format_listing`].
impl fmt::Debug for Expr<'_> {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        write_listing(formatter, self.graph, &[*self])
    }
}

fn write_listing<'g>(formatter: &mut Formatter, graph: &'g ExprGraph, roots: &[Expr<'g>]) -> fmt::Result {
    let mut nodes = graph.subgraph(roots.iter().copied()).nodes().to_vec();
    nodes.sort_unstable();
    let arena = graph.arena();
    let mut printer = Printer { formatter, arena: &arena, max_operand_count: usize::MAX };
    for id in nodes {
        write!(printer.formatter, "%{id} = ")?;
        printer.write_definition(id, 0)?;
        let node = &arena.nodes[id as usize];
        let value_type = if node.is_integer { "integer" } else { "real" };
        let (lower, upper) = (format_number(node.interval.lower), format_number(node.interval.upper));
        writeln!(printer.formatter, "  ; {value_type} [{lower}, {upper}]")?;
    }
    printer.formatter.write_str("return")?;
    for (index, root) in roots.iter().enumerate() {
        printer.formatter.write_str(if index == 0 { " " } else { ", " })?;
        printer.write_value(root.affine, 0)?;
    }
    Ok(())
}

/// In its methods, `depth` is the number of levels of nodes that are expanded inline.
struct Printer<'a, 'f> {
    formatter: &'a mut Formatter<'f>,
    arena: &'a NodeArena,
    max_operand_count: usize,
}

impl Printer<'_, '_> {
    fn write_value(&mut self, value: AffineValue, depth: usize) -> fmt::Result {
        if let Some(constant) = value.value() {
            return write!(self.formatter, "{}", format_number(constant));
        }
        match value.scale {
            1.0 => {}
            -1.0 => self.formatter.write_char('-')?,
            scale => write!(self.formatter, "{}*", format_number(scale))?,
        }
        match self.arena.op(value.node) {
            op if depth == 0 || op == Op::Input => write!(self.formatter, "%{}", value.node)?,
            Op::Sum => {
                self.formatter.write_char('(')?;
                self.write_definition(value.node, depth - 1)?;
                self.formatter.write_char(')')?;
            }
            _ => self.write_definition(value.node, depth - 1)?,
        }
        if value.offset != 0.0 {
            let sign = if value.offset < 0.0 { '-' } else { '+' };
            write!(self.formatter, " {sign} {}", format_number(value.offset.abs()))?;
        }
        Ok(())
    }

    fn write_definition(&mut self, node: NodeId, depth: usize) -> fmt::Result {
        let (op, operands) = (self.arena.op(node), self.arena.operands(node));
        match op {
            Op::Input => return self.formatter.write_str("input"),
            Op::Sum => {}
            _ => write!(self.formatter, "{}(", format_mnemonic(op))?,
        }
        let separator = if op == Op::Sum { " + " } else { ", " };
        for (index, &operand) in operands.iter().enumerate().take(self.max_operand_count) {
            if index > 0 && op == Op::Sum && operand.scale < 0.0 {
                self.formatter.write_str(" - ")?;
                self.write_value(AffineValue { scale: -operand.scale, ..operand }, depth)?;
            } else {
                self.formatter.write_str(if index == 0 { "" } else { separator })?;
                self.write_value(operand, depth)?;
            }
        }
        if operands.len() > self.max_operand_count {
            write!(self.formatter, "{separator}...")?;
        }
        if op == Op::Sum { Ok(()) } else { self.formatter.write_char(')') }
    }
}

/// Returns the name of `op` in snake case, followed by its immediate arguments.
fn format_mnemonic(op: Op) -> String {
    let camel_case = match op {
        Op::Unary(function) => format!("{function:?}"),
        Op::Series(output, numerator_count) => format!("Series{output:?}<{numerator_count}>"),
        Op::Call(index) => format!("Call<{index}>"),
        Op::Block(index) => format!("Block<{index}>"),
        Op::BlockOutput(index) => format!("Output<{index}>"),
        Op::Variate(distribution, serial_number) => format!("Random{distribution:?}<{serial_number}>"),
        _ => format!("{op:?}"),
    };
    let mut mnemonic = String::new();
    for character in camel_case.chars() {
        if character.is_ascii_uppercase() && !mnemonic.is_empty() {
            mnemonic.push('_');
        }
        mnemonic.push(character.to_ascii_lowercase());
    }
    mnemonic
}

/// Formats `value` so that it round-trips, with an exponent if it is very large or very small.
fn format_number(value: f64) -> String {
    // Adding 0 normalizes −0.
    let text = format!("{:?}", value + 0.0);
    text.strip_suffix(".0").unwrap_or(&text).to_owned()
}
