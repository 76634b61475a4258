//! An op's signature, as PyTorch declares it.

use std::fmt;

/// The arguments and results of one overload. It prints as PyTorch prints it.
#[derive(Debug)]
pub(crate) struct Schema {
    /// Positional arguments, then keyword-only ones: the order of the op's operands in the IR.
    pub arguments: Vec<Argument>,
    pub returns: Vec<Argument>,
    /// Whether any further operands may follow.
    pub varargs: bool,
    /// Whether the op may have any results.
    pub varreturns: bool,
    pub(super) text: &'static str,
}

/// An argument or a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Argument {
    /// Empty for an unnamed result.
    pub name: &'static str,
    pub ty: Type,
    pub default: Option<Literal>,
    pub keyword_only: bool,
    /// The `2` of `int[2]`: a single number passed here stands for that many copies.
    pub length: Option<usize>,
    /// Whether PyTorch declares it `SymInt`, `SymBool` or `SymFloat`, which `ty` leaves out.
    pub symbolic: bool,
    /// The alias set of the value or of its items: `a` in `Tensor(a!)`, `*` for anything.
    pub alias: Option<&'static str>,
    /// Whether the op writes the value or its items.
    pub write: bool,
}

/// The type of an argument or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Tensor,
    Int,
    Float,
    Bool,
    Str,
    Complex,
    /// Any Python number.
    Scalar,
    /// A dtype, a layout and a memory format are integers in the IR.
    #[allow(clippy::enum_variant_names, reason = "the schema language's own name")]
    ScalarType,
    Layout,
    MemoryFormat,
    Device,
    Generator,
    None,
    Any,
    /// A type variable, as in `len.t(t[] a)`.
    Variable(&'static str),
    Optional(&'static Type),
    List(&'static Type),
    Tuple(&'static [Type]),
    Dict(&'static Type, &'static Type),
    /// A class, a storage, a stream, a future.
    Other(&'static str),
}

/// A default value. That of `int[2] stride=1` is `Ints(&[1, 1])`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Literal {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(&'static str),
    Ints(&'static [i64]),
}

impl Schema {
    /// Whether there are arguments after the first `count`, all with defaults.
    pub fn defaults_follow(&self, count: usize) -> bool {
        let rest = self.arguments.get(count..).unwrap_or_default();
        !rest.is_empty() && rest.iter().all(|argument| argument.default.is_some())
    }

    /// The position of the argument with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.arguments
            .iter()
            .position(|argument| argument.name == name)
    }

    /// The first argument that a result shares an alias set with: `self` for `add_` and for `view`.
    pub fn aliased_argument(&self, result: usize) -> Option<usize> {
        let sets = self.returns.get(result)?.alias?;
        self.arguments
            .iter()
            .position(|argument| sets.split('|').any(|set| argument.alias == Some(set)))
    }
}

impl Type {
    /// The type inside any lists and optionals.
    pub fn innermost(self) -> Type {
        match self {
            Type::Optional(inner) | Type::List(inner) => inner.innermost(),
            _ => self,
        }
    }

    /// The type inside an optional, or else the type itself.
    pub fn required(self) -> Type {
        match self {
            Type::Optional(inner) => *inner,
            _ => self,
        }
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.text)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Int => formatter.write_str("int"),
            Type::Float => formatter.write_str("float"),
            Type::Bool => formatter.write_str("bool"),
            Type::Str => formatter.write_str("str"),
            Type::Complex => formatter.write_str("complex"),
            Type::Variable(name) | Type::Other(name) => formatter.write_str(name),
            Type::Optional(inner) => write!(formatter, "{inner}?"),
            Type::List(inner) => write!(formatter, "{inner}[]"),
            Type::Dict(key, value) => write!(formatter, "Dict({key}, {value})"),
            Type::Tuple(types) => {
                let types: Vec<_> = types.iter().map(Type::to_string).collect();
                write!(formatter, "({})", types.join(", "))
            }
            _ => write!(formatter, "{self:?}"),
        }
    }
}
