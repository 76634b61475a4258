//! PyTorch's function schemas as typed data. Printing one restores the text that was parsed.

mod parse;
mod print;

/// One overload of one op: `aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor`.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    /// `aten`.
    pub namespace: String,
    /// `add`.
    pub base: String,
    /// `Tensor`; empty for the default overload.
    pub overload: String,
    /// Positional arguments, then keyword-only ones.
    pub arguments: Vec<Argument>,
    /// The results; their names may be empty.
    pub returns: Vec<Argument>,
    /// Whether further arguments may follow (`...`).
    pub varargs: bool,
    /// Whether the number of results is open (`...`).
    pub varreturns: bool,
}

/// An argument or a result.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// The name; empty for an unnamed result.
    pub name: String,
    /// The type, with its alias annotations.
    pub ty: Type,
    /// The value used when a call leaves the argument out.
    pub default: Option<Literal>,
    /// Whether it follows `*`.
    pub keyword_only: bool,
}

/// A type and the alias annotation written directly after it.
#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    /// The type itself.
    pub kind: TypeKind,
    /// `(a!)` in `Tensor(a!)`.
    pub alias: Option<Alias>,
}

/// The forms that a type takes.
#[derive(Clone, Debug, PartialEq)]
pub enum TypeKind {
    /// `Tensor`, `SymInt`, a type variable or a class.
    Named(String),
    /// `Dict(str, t)`, `Future(t)`.
    Generic(String, Vec<Type>),
    /// `(str, t)`.
    Tuple(Vec<Type>),
    /// `int[]`, or `int[2]`, for which one number stands for that many copies.
    List(Box<Type>, Option<usize>),
    /// `Tensor?`.
    Optional(Box<Type>),
}

/// Which memory a value shares, and whether the op writes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    /// The alias set: `a`, `b|a`, or `*` for anything.
    pub set: String,
    /// `!`.
    pub write: bool,
    /// The set after the call, when it differs: `*` in `a -> *`.
    pub after: Option<String>,
}

/// A default value.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    /// `None`.
    None,
    /// `True` or `False`.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A real number, and its spelling.
    Float(f64, String),
    /// A string, without quotes and escapes.
    Str(String),
    /// A bare word, such as a device.
    Word(String),
    /// `[0, 1]`.
    List(Vec<Literal>),
}

impl Schema {
    /// The op's name in the IR, less `torch.`: `aten.add.Tensor`, `aten.relu`.
    pub fn name(&self) -> String {
        let separator = if self.overload.is_empty() { "" } else { "." };
        format!(
            "{}.{}{separator}{}",
            self.namespace, self.base, self.overload
        )
    }

    /// The position of the argument with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.arguments
            .iter()
            .position(|argument| argument.name == name)
    }
}

impl Argument {
    /// Whether the op writes this argument.
    pub fn is_written(&self) -> bool {
        self.ty.any_alias().is_some_and(|alias| alias.write)
    }
}

impl Type {
    /// The annotation on this type, or else on what it holds.
    pub fn any_alias(&self) -> Option<&Alias> {
        self.alias.as_ref().or_else(|| match &self.kind {
            TypeKind::List(inner, _) | TypeKind::Optional(inner) => inner.any_alias(),
            _ => None,
        })
    }

    /// The name of the type inside any lists and optionals.
    pub fn innermost(&self) -> &str {
        match &self.kind {
            TypeKind::Named(name) | TypeKind::Generic(name, _) => name,
            TypeKind::List(inner, _) | TypeKind::Optional(inner) => inner.innermost(),
            TypeKind::Tuple(_) => "",
        }
    }

    /// The `2` of `int[2]` and `int[2]?`.
    pub fn fixed_length(&self) -> Option<usize> {
        match &self.kind {
            TypeKind::List(_, length) => *length,
            TypeKind::Optional(inner) => inner.fixed_length(),
            _ => None,
        }
    }

    /// The type without what makes no difference to a caller: annotations, lengths and `Sym`.
    pub fn plain(&self) -> String {
        let list = |types: &[Type]| types.iter().map(Type::plain).collect::<Vec<_>>().join(", ");
        match &self.kind {
            TypeKind::Named(name) => match name.as_str() {
                "SymInt" | "DeviceIndex" => "int".into(),
                "SymFloat" => "float".into(),
                "SymBool" => "bool".into(),
                _ => name.clone(),
            },
            TypeKind::Generic(name, types) => format!("{name}({})", list(types)),
            TypeKind::Tuple(types) => format!("({})", list(types)),
            TypeKind::List(inner, _) => inner.plain() + "[]",
            TypeKind::Optional(inner) => inner.plain() + "?",
        }
    }
}
