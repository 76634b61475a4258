//! Indented text with expressions in it, of which the loop IR's and the plan's text forms are made.
//!
//! A long operand gets a line and a name of its own, so a shared one is never spelled out twice.

use std::fmt::{Display, Write};

use rustc_hash::FxHashMap;

use super::{Atom, BinaryOp, Dims, Element, Fold, Kind, Predicate, SymInt, Symbol, Variable};

/// The longest operand that stays inline. Two of them still fit a line.
const INLINE_LENGTH: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operand {
    Element(Element),
    Atom(Atom),
}

pub(crate) struct Listing {
    text: String,
    depth: usize,
    names: usize,
    /// How each operand is written, until its scope ends.
    scopes: Vec<FxHashMap<Operand, String>>,
}

pub(crate) fn commas<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// A model's own name for a size may hold any characters.
pub(crate) fn symbol_name(symbol: Symbol) -> String {
    let name = symbol.name();
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "_#".contains(it);
    match name.starts_with(char::is_alphabetic) && name.chars().all(is_plain) {
        true => format!("${name}"),
        false => format!("${name:?}"),
    }
}

impl Listing {
    pub(crate) fn new(first_line: &str) -> Self {
        Self {
            text: format!("{first_line}\n"),
            depth: 0,
            names: 0,
            scopes: vec![FxHashMap::default()],
        }
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }

    pub(crate) fn line(&mut self, line: impl Display) {
        // Writing to a string cannot fail.
        _ = writeln!(self.text, "{:1$}{line}", "", 2 * self.depth);
    }

    /// `header`, and then in braces what `body` writes.
    pub(crate) fn block(&mut self, header: impl Display, body: impl FnOnce(&mut Self)) {
        self.line(format_args!("{header} {{"));
        self.depth += 1;
        self.scoped(body);
        self.depth -= 1;
        self.line("}");
    }

    /// Forgets afterwards the names that `work` gave.
    pub(crate) fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(FxHashMap::default());
        let result = work(self);
        self.scopes.pop();
        result
    }

    fn operand(&mut self, operand: Operand) -> String {
        if let Some(known) = self.scopes.iter().rev().find_map(|it| it.get(&operand)) {
            return known.clone();
        }
        let (mut text, is_infix) = match operand {
            Operand::Element(element) => self.spell(element),
            Operand::Atom(atom) => (self.atom(atom), false),
        };
        if text.len() > INLINE_LENGTH {
            let name = format!("%{}", self.names);
            self.names += 1;
            self.line(format_args!("{name} = {text}"));
            text = name;
        } else if is_infix {
            text = format!("({text})");
        }
        let scope = self.scopes.last_mut().expect("the first scope never ends");
        scope.entry(operand).or_insert(text).clone()
    }

    pub(crate) fn element(&mut self, element: Element) -> String {
        self.spell(element).0
    }

    /// The text, and whether it needs brackets as an operand.
    fn spell(&mut self, element: Element) -> (String, bool) {
        let operands = element.operands();
        let operands: Vec<_> = operands
            .map(|it| self.operand(Operand::Element(it)))
            .collect();
        let infix = |sign: &str| (operands.join(&format!(" {sign} ")), true);
        let call = |name: &dyn Display| (format!("{name}({})", operands.join(", ")), false);
        match element.kind() {
            Kind::Constant(_) => (format!("{element:?}"), false),
            Kind::Index(index) => (self.index(index), index.as_atom().is_none()),
            Kind::Load(tensor, index) => (format!("{tensor}{}", self.dims(index)), false),
            Kind::Accumulator(position) => (format!("a{position}"), false),
            Kind::Complex(..) => call(&"complex"),
            Kind::Binary(BinaryOp::Add, ..) => infix("+"),
            Kind::Binary(BinaryOp::Subtract, ..) => infix("-"),
            Kind::Binary(BinaryOp::Multiply, ..) => infix("*"),
            Kind::Binary(BinaryOp::Divide, ..) => infix("/"),
            Kind::Compare(Predicate::Equal, ..) => infix("=="),
            Kind::Compare(Predicate::NotEqual, ..) => infix("!="),
            Kind::Compare(Predicate::Less, ..) => infix("<"),
            Kind::Compare(Predicate::LessOrEqual, ..) => infix("<="),
            Kind::Unary(op, _) => call(&format!("{op:?}").to_lowercase()),
            Kind::Binary(op, ..) => call(&format!("{op:?}").to_lowercase()),
            Kind::MultiplyAdd(..) => call(&"multiply_add"),
            Kind::Select(..) => call(&"select"),
            Kind::Guard(..) => call(&"guard"),
            Kind::Cast(_) => call(&element.dtype()),
            Kind::Bitcast(_) => call(&format!("bits_as_{}", element.dtype())),
        }
    }

    fn atom(&mut self, atom: Atom) -> String {
        let (name, left, right) = match atom {
            Atom::Symbol(symbol) => return symbol_name(symbol),
            Atom::Variable(variable) => return format!("i{}", variable.number),
            Atom::Data(element) => return self.operand(Operand::Element(element)),
            Atom::FloorDiv(left, right) => ("floordiv", left, right),
            Atom::Mod(left, right) => ("mod", left, right),
            Atom::Min(left, right) => ("min", left, right),
            Atom::Max(left, right) => ("max", left, right),
        };
        format!("{name}({}, {})", self.index(left), self.index(right))
    }

    pub(crate) fn index(&mut self, index: SymInt) -> String {
        let mut terms = Vec::new();
        for term in index.terms() {
            let factors = term.factors.iter();
            let factors: Vec<_> = factors.map(|&it| self.operand(Operand::Atom(it))).collect();
            terms.push(match term.coefficient {
                1 => factors.join("*"),
                -1 => format!("-{}", factors.join("*")),
                coefficient => format!("{coefficient}*{}", factors.join("*")),
            });
        }
        if index.offset() != 0 || terms.is_empty() {
            terms.push(index.offset().to_string());
        }
        let add = |sum: String, term: String| match term.strip_prefix('-') {
            Some(rest) => sum + " - " + rest,
            None => sum + " + " + &term,
        };
        terms.into_iter().reduce(add).unwrap_or_default()
    }

    pub(crate) fn dims(&mut self, dims: Dims) -> String {
        format!("[{}]", commas(dims.into_iter().map(|it| self.index(it))))
    }

    /// Such as `[i0 < 4, i1 < $batch]`.
    pub(crate) fn loops(&mut self, variables: &[Variable]) -> String {
        let range = |it: &Variable| format!("i{} < {}", it.number, self.index(it.extent));
        format!("[{}]", commas(variables.iter().map(range)))
    }

    /// `word`, and `value` after it.
    pub(crate) fn statement(&mut self, word: impl Display, value: Element) {
        let value = self.element(value);
        self.line(format_args!("{word} {value}"));
    }

    /// The accumulators' first values, and the loop that updates them and then writes `each_step`.
    pub(crate) fn fold(&mut self, fold: &Fold, each_step: impl FnOnce(&mut Self)) {
        for (position, &first) in fold.initial.iter().enumerate() {
            self.statement(format_args!("a{position}: {} =", first.dtype()), first);
        }
        let steps = self.loops(&fold.steps);
        self.block(format_args!("over {steps}"), |listing| {
            for (position, &next) in fold.update.iter().enumerate() {
                listing.statement(format_args!("a{position} <-"), next);
            }
            each_step(listing);
        });
    }
}
