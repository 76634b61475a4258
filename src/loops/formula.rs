//! Reads the small formulas that model files hold as text: sympy's `srepr` of a size, export's
//! Python guards, and the results of an affine map. One expression grammar covers all three.

use opsmith_runtime::{Result, bail, error};

use crate::loops::SymInt;

/// How deep a formula may nest. Code recurses over it.
const MAX_DEPTH: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Formula {
    Int(i64),
    Float(f64),
    Text(String),
    Name(String),
    /// An operator under its spelling, or a function under its name without a module. `x[i]` is
    /// `[]`, `x.a` is `.`, `a if c else b` is `if` of `c, a, b`, and a method takes its object first.
    /// Keyword arguments are left out.
    Apply(String, Vec<Formula>),
}

/// Infix operators with their binding strength, longest spelling first.
const INFIX: &[(&str, u8)] = &[
    ("floordiv", 11),
    ("ceildiv", 11),
    ("mod", 11),
    ("and", 3),
    ("or", 2),
    ("**", 13),
    ("//", 11),
    ("<<", 9),
    (">>", 9),
    ("==", COMPARISON),
    ("!=", COMPARISON),
    ("<=", COMPARISON),
    (">=", COMPARISON),
    ("<", COMPARISON),
    (">", COMPARISON),
    ("|", 6),
    ("^", 7),
    ("&", 8),
    ("+", 10),
    ("-", 10),
    ("*", 11),
    ("/", 11),
    ("%", 11),
];
const COMPARISON: u8 = 5;
const SIGN: u8 = 12;

impl Formula {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser { rest: text };
        let formula = parser.conditional(0);
        let formula = formula.and_then(|formula| match parser.rest.trim() {
            "" => Ok(formula),
            _ => Err(parser.unexpected()),
        });
        formula.map_err(|cause| error!("cannot read the formula `{text:.200}`: {cause}"))
    }

    fn apply<const N: usize>(name: &str, operands: [Self; N]) -> Self {
        Self::Apply(name.to_owned(), operands.into())
    }

    /// Whether `name` is applied anywhere inside.
    pub(crate) fn applies(&self, name: &str) -> bool {
        matches!(self, Self::Apply(own, operands)
            if own == name || operands.iter().any(|operand| operand.applies(name)))
    }

    /// The value of a formula of integers, where `leaf` gives that of names and of anything else
    /// that is not arithmetic.
    pub(crate) fn size(&self, leaf: &impl Fn(&Self) -> Option<SymInt>) -> Option<SymInt> {
        let (name, operands) = match self {
            Self::Int(value) => return Some((*value).into()),
            Self::Apply(name, operands) => (name.as_str(), operands),
            _ => return leaf(self),
        };
        if let Some(size) = leaf(self) {
            return Some(size);
        }
        let sizes = operands.iter().map(|operand| operand.size(leaf));
        let sizes: Vec<SymInt> = sizes.collect::<Option<_>>()?;
        let divides = |divisor: SymInt| divisor.is_at_least(0) && !divisor.is(0);
        let mut all = sizes.iter().copied();
        match (name, &sizes[..]) {
            ("Integer", &[a]) => Some(a),
            ("-", &[a]) => Some(-a),
            ("-", &[a, b]) => Some(a - b),
            ("+" | "Add", _) => Some(all.sum()),
            ("*" | "Mul", _) => all.try_fold(1.into(), bounded_product),
            ("**" | "Pow" | "PowByNatural", &[base, power]) => {
                let power = power
                    .as_constant()
                    .filter(|power| (0..=8).contains(power))?;
                (0..power).try_fold(1.into(), |product, _| bounded_product(product, base))
            }
            ("//" | "floordiv" | "FloorDiv" | "CleanDiv", &[a, b]) if divides(b) => Some(a / b),
            ("ceildiv" | "CeilDiv", &[a, b]) if divides(b) => Some(a.ceil_div(b)),
            ("%" | "mod" | "Mod" | "PythonMod", &[a, b]) if divides(b) => Some(a % b),
            ("min" | "Min", _) => all.reduce(SymInt::min),
            ("max" | "Max", _) => all.reduce(SymInt::max),
            _ => None,
        }
    }
}

/// Products of sums grow exponentially when they are multiplied out.
fn bounded_product(a: SymInt, b: SymInt) -> Option<SymInt> {
    ((a.terms().len() + 1) * (b.terms().len() + 1) <= 1024).then(|| a * b)
}

struct Parser<'a> {
    rest: &'a str,
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl<'a> Parser<'a> {
    fn unexpected(&self) -> opsmith_runtime::Error {
        match self.rest.trim() {
            "" => error!("it ends early"),
            rest => error!("unexpected `{rest:.20}`"),
        }
    }

    fn sees(&self, token: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(token);
        after.is_some_and(|after| !(token.ends_with(is_word) && after.starts_with(is_word)))
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.sees(token);
        if found {
            self.rest = &self.rest.trim_start()[token.len()..];
        }
        found
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        match self.eat(token) {
            true => Ok(()),
            false => Err(self.unexpected()),
        }
    }

    fn take(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest.trim_start();
        let (taken, rest) = rest.split_at(rest.find(|found| !test(found)).unwrap_or(rest.len()));
        self.rest = rest;
        taken
    }

    fn conditional(&mut self, depth: usize) -> Result<Formula> {
        let then = self.infix(0, depth)?;
        if !self.eat("if") {
            return Ok(then);
        }
        let condition = self.infix(0, depth + 1)?;
        self.expect("else")?;
        let otherwise = self.conditional(depth + 1)?;
        Ok(Formula::apply("if", [condition, then, otherwise]))
    }

    /// An expression whose operators all bind at least as strongly as `weakest`.
    fn infix(&mut self, weakest: u8, mut depth: usize) -> Result<Formula> {
        if depth > MAX_DEPTH {
            bail!("it nests more than {MAX_DEPTH} deep");
        }
        let mut left = if self.eat("not") {
            Formula::apply("not", [self.infix(COMPARISON, depth + 1)?])
        } else if self.eat("-") {
            Formula::apply("-", [self.infix(SIGN, depth + 1)?])
        } else {
            self.postfix(depth + 1)?
        };
        // In `a < b < c`, what the comparison before ended with.
        let mut compared: Option<Formula> = None;
        while let Some(&(token, strength)) = INFIX.iter().find(|(token, _)| self.sees(token))
            && strength >= weakest
        {
            self.eat(token);
            depth += 1;
            let right = self.infix(strength + u8::from(token != "**"), depth)?;
            let next = (strength == COMPARISON).then(|| right.clone());
            left = match compared.filter(|_| strength == COMPARISON) {
                // The middle is used twice, so chains inside chains would grow exponentially.
                Some(middle) if middle.applies("and") => bail!("its comparisons nest"),
                Some(middle) => {
                    Formula::apply("and", [left, Formula::apply(token, [middle, right])])
                }
                None => Formula::apply(token, [left, right]),
            };
            compared = next;
        }
        Ok(left)
    }

    fn postfix(&mut self, mut depth: usize) -> Result<Formula> {
        let mut formula = self.primary(depth)?;
        loop {
            depth += 1;
            formula = if depth > MAX_DEPTH {
                bail!("it nests more than {MAX_DEPTH} deep");
            } else if self.eat("[") {
                let index = self.conditional(depth)?;
                self.expect("]")?;
                Formula::apply("[]", [formula, index])
            } else if self.eat(".") {
                let name = self.take(is_word).to_owned();
                match formula {
                    Formula::Name(_) => Formula::Name(name),
                    object if self.eat("(") => {
                        Formula::Apply(name, self.arguments(vec![object], depth)?)
                    }
                    object => Formula::apply(".", [object, Formula::Text(name)]),
                }
            } else if let Formula::Name(name) = &formula
                && self.eat("(")
            {
                Formula::Apply(name.clone(), self.arguments(Vec::new(), depth)?)
            } else {
                return Ok(formula);
            };
        }
    }

    /// The rest of a call, after its opening parenthesis.
    fn arguments(&mut self, mut arguments: Vec<Formula>, depth: usize) -> Result<Vec<Formula>> {
        while !self.eat(")") {
            let argument = self.conditional(depth)?;
            if self.eat("=") {
                self.conditional(depth)?;
            } else {
                arguments.push(argument);
            }
            if !self.sees(")") {
                self.expect(",")?;
            }
        }
        Ok(arguments)
    }

    fn primary(&mut self, depth: usize) -> Result<Formula> {
        if self.eat("(") {
            let inner = self.conditional(depth)?;
            self.expect(")")?;
            return Ok(inner);
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) {
            let (text, rest) = (self.rest.split_once(quote)).ok_or_else(|| self.unexpected())?;
            self.rest = rest;
            return Ok(Formula::Text(text.to_owned()));
        }
        if (self.rest.trim_start()).starts_with(|first: char| first.is_ascii_digit()) {
            let mut number = self.take(|next| is_word(next) || next == '.').to_owned();
            if number.ends_with('e') && (self.eat("+") || self.sees("-")) {
                number += self.take(|next| next == '-');
                number += self.take(is_word);
            }
            return (number.parse().map(Formula::Int))
                .or_else(|_| number.parse().map(Formula::Float))
                .map_err(|_| error!("`{number}` is not a number"));
        }
        match self.take(is_word) {
            "" => Err(self.unexpected()),
            name => Ok(Formula::Name(name.to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(text: &str) -> Option<i64> {
        let leaf = |formula: &Formula| match formula {
            Formula::Name(name) if name == "s0" => Some(7.into()),
            Formula::Apply(name, _) if name == "Symbol" => Some(7.into()),
            _ => None,
        };
        Formula::parse(text).unwrap().size(&leaf)?.as_constant()
    }

    #[test]
    fn the_three_notations_give_sizes() {
        let sympy = "Add(Mul(Integer(-2), Symbol('s0', positive=True, integer=True)), Integer(20))";
        assert_eq!(size(sympy), Some(6));
        assert_eq!(size("1 + (-s0) // 2 * 3 - 2 ** 3 % 5"), Some(-14));
        assert_eq!(size("-s0 ** 2 + max(1, torch.sym_x.min(s0, 4))"), Some(-45));
        assert_eq!(
            size("(s0 + 1) floordiv 3 + s0 ceildiv 2 + s0 mod 4"),
            Some(9)
        );
        assert_eq!(size("s0 // 0"), None);
        assert_eq!(size("Piecewise(s0, true)"), None);
    }

    #[test]
    fn comparisons_chain_as_in_python() {
        let parse = |text| Formula::parse(text).unwrap();
        assert_eq!(parse("1 <= a < 5"), parse("1 <= a and a < 5"));
        assert_eq!(parse("not a == b or c"), parse("(not (a == b)) or c"));
        assert_eq!(parse("2.5e-05"), Formula::Float(2.5e-5));
    }

    #[test]
    fn malformed_and_deep_formulas_are_errors() {
        let deep = [
            "(".repeat(5000),
            "1+".repeat(5000),
            "1<(".repeat(40) + "1" + &")<1".repeat(40),
            "a".to_owned() + &"[0]".repeat(5000),
        ];
        for text in deep
            .iter()
            .map(String::as_str)
            .chain(["", "f(", "'a", "1 2", "1x"])
        {
            assert!(Formula::parse(text).is_err(), "{text:.20}");
        }
    }
}
