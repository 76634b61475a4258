//! The torch dialect's types and the builtin ones that meet them. `Display` gives MLIR's syntax.

use std::sync::Arc;

use opsmith_runtime::{DType, Tensor};

use crate::loops::SymInt;

/// One dimension's size; `None` when nothing is known. All but constants print as `?`.
pub(crate) type Size = Option<SymInt>;

/// The type of a tensor's elements, or of a builtin scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ElementType {
    /// `unk`.
    Unknown,
    /// `f32`, `si64`, `ui8`, `i1` and so on.
    Known(DType),
    /// `i8` to `i64`, which compute as the signed dtype given.
    Signless(DType),
    /// A type with no [`DType`], such as `complex<f16>` or `!torch.qint8`, as it is spelt.
    Other(Arc<str>),
}

impl ElementType {
    /// MLIR's `i64`, the type of an integer attribute that names no other.
    pub(crate) const I64: Self = Self::Signless(DType::I64);

    pub(crate) fn dtype(&self) -> Option<DType> {
        match *self {
            Self::Known(dtype) | Self::Signless(dtype) => Some(dtype),
            Self::Unknown | Self::Other(_) => None,
        }
    }
}

impl From<DType> for ElementType {
    fn from(dtype: DType) -> Self {
        Self::Known(dtype)
    }
}

/// Which of the three tensor types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TensorKind {
    /// `!torch.tensor`, which may be written and aliased.
    Mutable,
    /// `!torch.vtensor`.
    Value,
    /// `tensor<2x3xf32>`.
    Builtin,
}

/// What is known about a tensor before it runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TensorType {
    pub(crate) kind: TensorKind,
    /// `None` when the rank is unknown.
    pub(crate) sizes: Option<Vec<Size>>,
    pub(crate) element: ElementType,
    /// A sparse encoding, as it is spelt.
    pub(crate) encoding: Option<Arc<str>>,
}

impl TensorType {
    /// A tensor of unknown rank and dtype.
    pub(crate) fn unknown(kind: TensorKind) -> Self {
        Self {
            kind,
            sizes: None,
            element: ElementType::Unknown,
            encoding: None,
        }
    }

    /// A tensor of known rank and dtype. Takes `SymInt`s or `Size`s.
    pub(crate) fn new(
        kind: TensorKind,
        sizes: impl IntoIterator<Item = impl Into<Size>>,
        dtype: DType,
    ) -> Self {
        Self {
            kind,
            sizes: Some(sizes.into_iter().map(Into::into).collect()),
            element: dtype.into(),
            encoding: None,
        }
    }

    /// The type of `tensor`.
    pub(crate) fn of(kind: TensorKind, tensor: &Tensor) -> Self {
        let sizes = tensor.shape().iter().map(|&size| SymInt::from(size as i64));
        Self::new(kind, sizes, tensor.dtype())
    }

    /// The same sizes and dtype as another kind of tensor.
    pub(crate) fn with_kind(&self, kind: TensorKind) -> Self {
        Self {
            kind,
            ..self.clone()
        }
    }

    pub(crate) fn dtype(&self) -> Option<DType> {
        self.element.dtype()
    }

    pub(crate) fn rank(&self) -> Option<usize> {
        self.sizes.as_ref().map(Vec::len)
    }

    /// The sizes, if every one is a constant.
    pub(crate) fn static_shape(&self) -> Option<Vec<usize>> {
        let constant = |size: &Size| usize::try_from((*size)?.as_constant()?).ok();
        self.sizes.as_ref()?.iter().map(constant).collect()
    }

    /// Whether one tensor could have both types' sizes and dtypes. The kinds are not compared.
    pub(crate) fn is_compatible(&self, other: &Self) -> bool {
        let constant = |size: &Size| size.and_then(|size| size.as_constant());
        let sizes_agree = match (&self.sizes, &other.sizes) {
            (Some(ours), Some(theirs)) => {
                let agree = |(a, b)| constant(a).zip(constant(b)).is_none_or(|(a, b)| a == b);
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(agree)
            }
            _ => true,
        };
        let elements_agree = match (&self.element, &other.element) {
            (ElementType::Unknown, _) | (_, ElementType::Unknown) => true,
            (a, b) => a == b || (a.dtype().is_some() && a.dtype() == b.dtype()),
        };
        sizes_agree && elements_agree
    }
}

/// The type of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Tensor(TensorType),
    Int,
    Float,
    Bool,
    /// An int or a float: `Scalar` in a schema.
    Number,
    Str,
    None,
    Device,
    Generator,
    Any,
    List(Box<Type>),
    Optional(Box<Type>),
    Tuple(Vec<Type>),
    Union(Vec<Type>),
    Dict(Box<Type>, Box<Type>),
    /// `!torch.nn.Module<"Class">`.
    Object(Arc<str>),
    /// A builtin scalar such as `i64` or `f32`.
    Scalar(ElementType),
    /// `(inputs) -> (results)`.
    Function(Vec<Type>, Vec<Type>),
    /// Any other type, such as `index`, `none` or `!torch.LinearParams`, as it is spelt.
    Other(Arc<str>),
}

impl From<TensorType> for Type {
    fn from(tensor: TensorType) -> Self {
        Self::Tensor(tensor)
    }
}

impl Type {
    /// `!torch.vtensor<[sizes],dtype>`. Takes `SymInt`s or `Size`s.
    pub(crate) fn vtensor(sizes: impl IntoIterator<Item = impl Into<Size>>, dtype: DType) -> Self {
        TensorType::new(TensorKind::Value, sizes, dtype).into()
    }

    /// `!torch.tensor` or `!torch.vtensor`, with nothing known.
    pub(crate) fn unknown_tensor(kind: TensorKind) -> Self {
        TensorType::unknown(kind).into()
    }

    pub(crate) fn list(element: Self) -> Self {
        Self::List(Box::new(element))
    }

    pub(crate) fn optional(inner: Self) -> Self {
        Self::Optional(Box::new(inner))
    }

    pub(crate) fn as_tensor(&self) -> Option<&TensorType> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub(crate) fn is_tensor(&self, kind: TensorKind) -> bool {
        self.as_tensor().is_some_and(|tensor| tensor.kind == kind)
    }

    /// Whether `test` holds for this type or any type inside it.
    pub(crate) fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        let any = |types: &[Self]| types.iter().any(|inner| inner.contains(test));
        test(self)
            || match self {
                Self::List(inner) | Self::Optional(inner) => inner.contains(test),
                Self::Tuple(types) | Self::Union(types) => any(types),
                Self::Dict(key, value) => key.contains(test) || value.contains(test),
                Self::Function(inputs, results) => any(inputs) || any(results),
                _ => false,
            }
    }

    /// This type with every tensor type inside it replaced.
    pub(crate) fn map_tensors(&self, map: &impl Fn(&TensorType) -> TensorType) -> Self {
        let one = |inner: &Self| Box::new(inner.map_tensors(map));
        let all = |types: &[Self]| types.iter().map(|inner| inner.map_tensors(map)).collect();
        match self {
            Self::Tensor(tensor) => Self::Tensor(map(tensor)),
            Self::List(inner) => Self::List(one(inner)),
            Self::Optional(inner) => Self::Optional(one(inner)),
            Self::Tuple(types) => Self::Tuple(all(types)),
            Self::Union(types) => Self::Union(all(types)),
            Self::Dict(key, value) => Self::Dict(one(key), one(value)),
            Self::Function(inputs, results) => Self::Function(all(inputs), all(results)),
            other => other.clone(),
        }
    }

    /// Whether this is a mutable tensor, or may hold one.
    pub(crate) fn has_mutable_tensor(&self) -> bool {
        self.contains(&|ty| ty.is_tensor(TensorKind::Mutable))
    }

    /// This type with value tensors in place of mutable ones.
    pub(crate) fn with_value_tensors(&self) -> Self {
        self.map_tensors(&|tensor| match tensor.kind {
            TensorKind::Mutable => tensor.with_kind(TensorKind::Value),
            _ => tensor.clone(),
        })
    }

    /// This type as its text gives it: symbolic sizes become unknown.
    pub(crate) fn without_symbols(&self) -> Self {
        let keep = |size: &Size| size.filter(|size| size.as_constant().is_some());
        self.map_tensors(&|tensor| TensorType {
            sizes: (tensor.sizes.as_ref()).map(|sizes| sizes.iter().map(keep).collect()),
            ..tensor.clone()
        })
    }
}
