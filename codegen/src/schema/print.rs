//! Prints schemas as PyTorch does.

use std::fmt::{self, Display, Formatter};

use super::{Alias, Argument, Literal, Schema, Type, TypeKind};

/// Each character that strings escape, and the letter that follows its backslash.
pub(super) const ESCAPES: [(char, char); 10] = [
    ('\\', '\\'),
    ('"', '"'),
    ('\'', '\''),
    ('\n', 'n'),
    ('\r', 'r'),
    ('\t', 't'),
    ('\x07', 'a'),
    ('\x08', 'b'),
    ('\x0b', 'v'),
    ('\x0c', 'f'),
];

fn joined<T: Display>(items: &[T]) -> String {
    items
        .iter()
        .map(T::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

impl Display for Schema {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let mut arguments: Vec<_> = self.arguments.iter().map(Argument::to_string).collect();
        if let Some(first) = self
            .arguments
            .iter()
            .position(|argument| argument.keyword_only)
        {
            arguments.insert(first, "*".into());
        }
        if self.varargs {
            arguments.push("...".into());
        }
        write!(
            formatter,
            "{}({}) -> ",
            self.name().replacen('.', "::", 1),
            arguments.join(", ")
        )?;
        let returns = joined(&self.returns);
        if self.varreturns {
            formatter.write_str("...")
        } else if self.returns.len() == 1 && !returns.starts_with('(') {
            formatter.write_str(&returns)
        } else {
            write!(formatter, "({returns})")
        }
    }
}

impl Display for Argument {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.ty)?;
        if !self.name.is_empty() {
            write!(formatter, " {}", self.name)?;
        }
        self.default
            .iter()
            .try_for_each(|default| write!(formatter, "={default}"))
    }
}

impl Display for Type {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            TypeKind::Named(name) => formatter.write_str(name),
            TypeKind::Generic(name, types) => write!(formatter, "{name}({})", joined(types)),
            TypeKind::Tuple(types) => write!(formatter, "({})", joined(types)),
            TypeKind::List(inner, None) => write!(formatter, "{inner}[]"),
            TypeKind::List(inner, Some(length)) => write!(formatter, "{inner}[{length}]"),
            TypeKind::Optional(inner) => write!(formatter, "{inner}?"),
        }?;
        self.alias
            .iter()
            .try_for_each(|alias| write!(formatter, "({alias})"))
    }
}

impl Display for Alias {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}{}",
            self.set,
            if self.write { "!" } else { "" }
        )?;
        self.after
            .iter()
            .try_for_each(|after| write!(formatter, " -> {after}"))
    }
}

impl Display for Literal {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Literal::None => formatter.write_str("None"),
            Literal::Bool(true) => formatter.write_str("True"),
            Literal::Bool(false) => formatter.write_str("False"),
            Literal::Int(value) => write!(formatter, "{value}"),
            Literal::Float(_, text) | Literal::Word(text) => formatter.write_str(text),
            Literal::List(items) => write!(formatter, "[{}]", joined(items)),
            Literal::Str(value) => {
                formatter.write_str("\"")?;
                for character in value.chars() {
                    match ESCAPES.iter().find(|escape| escape.0 == character) {
                        Some((_, letter)) => write!(formatter, "\\{letter}")?,
                        None => write!(formatter, "{character}")?,
                    }
                }
                formatter.write_str("\"")
            }
        }
    }
}
