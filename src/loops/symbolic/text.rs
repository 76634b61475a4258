//! Formulas as text, for messages and listings.

use std::fmt::{self, Write};

use super::{Atom, SymInt};

/// How many names, numbers and signs of one atom are printed. Its parts may be shared, so that
/// the whole text would be exponentially long.
const MAX_PIECES: usize = 128;

/// Fails once its pieces are used up, which stops whatever is being printed.
struct Limited<'a, 'b> {
    out: &'a mut fmt::Formatter<'b>,
    /// `None` once a piece was turned away.
    left: Option<usize>,
}

impl Write for Limited<'_, '_> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.left = self.left.and_then(|left| left.checked_sub(1));
        self.left.ok_or(fmt::Error)?;
        self.out.write_str(piece)
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = Limited {
            out: formatter,
            left: Some(MAX_PIECES),
        };
        let written = match self {
            Self::Symbol(symbol) => out.write_str(symbol.name()),
            Self::Variable(variable) => write!(out, "i{}", variable.number),
            Self::FloorDiv(a, b) => write!(out, "floordiv({a}, {b})"),
            Self::Mod(a, b) => write!(out, "mod({a}, {b})"),
            Self::Min(a, b) => write!(out, "min({a}, {b})"),
            Self::Max(a, b) => write!(out, "max({a}, {b})"),
            Self::Data(element) => write!(out, "{element:?}"),
        };
        match out.left {
            Some(_) => written,
            None => formatter.write_str("…"),
        }
    }
}

impl fmt::Display for SymInt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.terms.is_none() {
            return write!(formatter, "{}", self.constant);
        }
        for (position, term) in self.all_terms().enumerate() {
            formatter.write_str(match (position, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            let magnitude = term.coefficient.unsigned_abs();
            let shows_magnitude = magnitude != 1 || term.factors.is_empty();
            if shows_magnitude {
                write!(formatter, "{magnitude}")?;
            }
            for (position, factor) in term.factors.iter().enumerate() {
                if shows_magnitude || position > 0 {
                    formatter.write_str("*")?;
                }
                write!(formatter, "{factor}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for SymInt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
