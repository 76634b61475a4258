//! The expression for one element of a tensor, and its folding constructors.

use std::fmt;
use std::hash::{Hash, Hasher};

use opsmith_runtime::{Category, DType};

use super::intern::{Interned, Pool, intern};
use super::{Atom, BinaryOp, Dims, Number, Predicate, SymInt, TensorId, UnaryOp};

/// A pure scalar expression. Equal expressions are one object, which gives CSE for free.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    value: Interned<(DType, Kind)>,
    /// See the note "Weak elements". It is no part of the value, and no operand keeps it.
    is_weak: bool,
}

impl PartialEq for Element {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl Eq for Element {}

impl Hash for Element {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

/// 16-bit floats are only loaded, selected and converted; arithmetic widens them first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Constant(Number),
    /// A size or an index that is not a constant, as an `I64`.
    Index(SymInt),
    /// The index is in bounds wherever the load is reached.
    Load(TensorId, Dims),
    /// The running value of a fold, or the old value under a scatter.
    Accumulator(usize),
    Unary(UnaryOp, Element),
    Binary(BinaryOp, Element, Element),
    /// `a * b + c` in floats. A back end rounds the product either always or never, and fuses no
    /// other product but the terms of a sum: so a value has the same bits wherever it is computed.
    MultiplyAdd(Element, Element, Element),
    Compare(Predicate, Element, Element),
    /// Both choices may be evaluated.
    Select(Element, Element, Element),
    /// As `Select`, but the loads of the first choice must not run unless the condition holds.
    Guard(Element, Element, Element),
    /// Converts as [`Number::cast`] does.
    Cast(Element),
    /// Reads the bits as another dtype of the same size. Never a bool.
    Bitcast(Element),
    /// A real and an imaginary part. The vocabulary takes it apart, so no graph holds one.
    Complex(Element, Element),
}

thread_local! {
    static ELEMENTS: Pool<(DType, Kind)> = Pool::default();
}

impl Element {
    pub(super) fn new(dtype: DType, kind: Kind) -> Self {
        Self {
            value: intern(&ELEMENTS, (dtype, kind)),
            is_weak: false,
        }
    }

    /// Whether this promotes as a Python number does: see the note "Weak elements".
    pub(crate) fn is_weak(self) -> bool {
        self.is_weak
    }

    pub(crate) fn weak_if(self, is_weak: bool) -> Self {
        Self { is_weak, ..self }
    }

    /// This value as a Python number, of which there is one type in each category.
    pub(crate) fn to_weak(self) -> Self {
        let widest = match self.dtype().category() {
            Category::Bool => DType::Bool,
            Category::Float => DType::F64,
            Category::Integer => DType::I64,
            Category::Complex => DType::C128,
        };
        self.to(widest).weak_if(true)
    }

    /// The dtype in which a function of real numbers takes this.
    fn real_dtype(self) -> DType {
        match self.is_weak {
            true => DType::F64,
            false => self.dtype().or_float().opmath(),
        }
    }

    /// An arbitrary but repeatable order. `Ord` would let `a < b` compile in an entry.
    pub(super) fn key(self) -> Interned<(DType, Kind)> {
        self.value
    }

    pub(crate) fn dtype(self) -> DType {
        self.value.0
    }

    pub(crate) fn kind(self) -> Kind {
        self.value.1
    }

    pub(crate) fn constant(dtype: DType, value: Number) -> Self {
        if dtype.is_complex() {
            return Self::constant(dtype.part(), value).to(dtype);
        }
        Self::new(dtype, Kind::Constant(value))
    }

    pub(crate) fn zero(dtype: DType) -> Self {
        Self::constant(dtype, Number::default())
    }

    pub(crate) fn load(dtype: DType, tensor: TensorId, index: Dims) -> Self {
        Self::new(dtype, Kind::Load(tensor, index))
    }

    pub(crate) fn accumulator(dtype: DType, position: usize) -> Self {
        Self::new(dtype, Kind::Accumulator(position))
    }

    pub(crate) fn as_number(self) -> Option<Number> {
        match self.kind() {
            Kind::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// The value of a constant of any dtype.
    pub(crate) fn as_f64(self) -> Option<f64> {
        Some(self.as_number()?.cast(self.dtype(), DType::F64).float())
    }

    /// The truth of a constant.
    pub(crate) fn as_bool(self) -> Option<bool> {
        self.as_f64().map(|value| value != 0.0)
    }

    /// The formula of an `I64` that depends on no tensor's contents.
    pub(crate) fn as_index(self) -> Option<SymInt> {
        match self.kind() {
            Kind::Index(index) => Some(index),
            Kind::Constant(value) if self.dtype() == DType::I64 => Some(value.integer().into()),
            _ => None,
        }
    }

    /// This value for use in an index. Nothing checks its range.
    pub(crate) fn to_index(self) -> SymInt {
        let whole = self.to(DType::I64);
        whole.as_index().unwrap_or_else(|| Atom::Data(whole).into())
    }

    /// Converts. The result is never weak, even if the dtype stays.
    pub(crate) fn to(self, dtype: DType) -> Self {
        let from = self.dtype();
        match self.kind() {
            _ if from == dtype => self.weak_if(false),
            _ if from.is_complex() || dtype.is_complex() => self.complex_cast(dtype),
            Kind::Constant(value) => Self::constant(dtype, value.cast(from, dtype)),
            Kind::Cast(inner) if holds_exactly(inner, from) => inner.to(dtype),
            // Back ends convert the 16-bit floats from and to f32 alone.
            _ if from != DType::F32 && dtype != DType::F32 && (is_half(from) || is_half(dtype)) => {
                Self::new(dtype, Kind::Cast(self.to(DType::F32)))
            }
            _ => Self::new(dtype, Kind::Cast(self.to(from))),
        }
    }

    pub(crate) fn bitcast(self, dtype: DType) -> Self {
        let from = self.dtype();
        if from.is_complex() || dtype.is_complex() {
            super::refuse!("complex numbers have no bits of their own");
        }
        assert_eq!(from.size(), dtype.size(), "a bitcast keeps the size");
        match self.kind() {
            _ if from == DType::Bool || dtype == DType::Bool || from == dtype => self.to(dtype),
            Kind::Bitcast(inner) => inner.bitcast(dtype),
            Kind::Constant(value) => {
                Self::constant(dtype, Number::from_bits(dtype, value.to_bits(from)))
            }
            _ => Self::new(dtype, Kind::Bitcast(self.to(from))),
        }
    }

    pub(crate) fn unary(op: UnaryOp, operand: Self) -> Self {
        use UnaryOp::{Abs, Ceil, Floor, Negate, Not, RoundEven, Trunc};
        if operand.dtype().is_complex() {
            return operand.complex_unary(op).weak_if(operand.is_weak);
        }
        let dtype = match (op, operand.dtype()) {
            (Floor | Ceil | Trunc | RoundEven, dtype) if !dtype.is_float() => return operand,
            (Abs, dtype) if !dtype.is_float() && !dtype.is_signed() => return operand,
            (Negate, DType::Bool) => DType::I64,
            (Not, dtype) if dtype.is_float() => DType::Bool,
            (Negate | Abs | Not, dtype) => dtype.opmath(),
            _ => operand.real_dtype(),
        };
        let (is_weak, operand) = (operand.is_weak, operand.to(dtype));
        let result = match (op, operand.kind()) {
            (_, Kind::Constant(value)) => Self::constant(dtype, op.apply(dtype, value)),
            (Negate, Kind::Index(index)) => (-index).into(),
            (Abs, Kind::Index(index)) => index.max(-index).into(),
            (Not | Negate, Kind::Unary(inner, original)) if inner == op => original,
            _ => Self::new(dtype, Kind::Unary(op, operand)),
        };
        result.weak_if(is_weak)
    }

    pub(crate) fn binary(op: BinaryOp, left: Self, right: Self) -> Self {
        use BinaryOp::*;
        let is_weak = left.is_weak && right.is_weak;
        let (op, dtype) = match (op, common_dtype(left, right).opmath()) {
            (_, dtype) if dtype.is_complex() => {
                return Self::complex_binary(op, left.to(dtype), right.to(dtype)).weak_if(is_weak);
            }
            (Power | Atan2 | CopySign, _) if is_weak => (op, DType::F64),
            (Power | Atan2 | CopySign, dtype) => (op, dtype.or_float()),
            (Add | Max, DType::Bool) => (Or, DType::Bool),
            (Multiply | Min, DType::Bool) => (And, DType::Bool),
            (Subtract, DType::Bool) => (Xor, DType::Bool),
            (Divide | Remainder | ShiftLeft | ShiftRight, DType::Bool) => (op, DType::I64),
            (And | Or | Xor | ShiftLeft | ShiftRight, dtype) if dtype.is_float() => {
                super::refuse!("a bitwise operation needs integers or bools, found {dtype}")
            }
            other => other,
        };
        Self::folded_binary(op, left.to(dtype), right.to(dtype)).weak_if(is_weak)
    }

    fn folded_binary(op: BinaryOp, left: Self, right: Self) -> Self {
        use BinaryOp::*;
        let dtype = left.dtype();
        if let (Some(a), Some(b)) = (left.as_number(), right.as_number()) {
            return Self::constant(dtype, op.apply(dtype, a, b));
        }
        if let Some(index) = index_arithmetic(op, left, right) {
            return index.into();
        }
        // `x + 0.0` is left alone: it turns a negative zero positive.
        let exact = !dtype.is_float();
        match (op, left.as_f64(), right.as_f64()) {
            (Multiply, Some(1.0), _) => right,
            (Multiply | Divide, _, Some(1.0)) => left,
            (Add | Or | Xor, Some(0.0), _) if exact => right,
            (Add | Subtract | Or | Xor, _, Some(0.0)) if exact => left,
            (Multiply | And, Some(0.0), _) | (Multiply | And, _, Some(0.0)) if exact => {
                Self::zero(dtype)
            }
            (And, Some(1.0), _) | (Or, _, Some(1.0)) if dtype == DType::Bool => right,
            (And, _, Some(1.0)) | (Or, Some(1.0), _) if dtype == DType::Bool => left,
            (And | Or | Min | Max, ..) if left == right => left,
            _ => Self::new(dtype, Kind::Binary(op, left, right)),
        }
    }

    /// `self * factor + addend`, for our own approximations: the product need not be rounded.
    pub(crate) fn multiply_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        let (factor, addend) = (factor.into(), addend.into());
        let sum = self * factor + addend;
        let [a, b, c] = [self, factor, addend].map(|operand| operand.to(sum.dtype()));
        match (a.as_f64(), b.as_f64()) {
            (Some(_), Some(_)) | (Some(1.0), _) | (_, Some(1.0)) => sum,
            _ if !sum.dtype().is_float() => sum,
            _ => Self::new(sum.dtype(), Kind::MultiplyAdd(a, b, c)),
        }
    }

    pub(crate) fn compare(predicate: Predicate, left: Self, right: Self) -> Self {
        let dtype = match common_dtype(left, right) {
            DType::Bool => DType::U8,
            other => other.opmath(),
        };
        let compare = match dtype.is_complex() {
            true => Self::complex_compare,
            false => Self::folded_compare,
        };
        compare(predicate, left.to(dtype), right.to(dtype)).weak_if(left.is_weak && right.is_weak)
    }

    fn folded_compare(predicate: Predicate, left: Self, right: Self) -> Self {
        if let (Some(a), Some(b)) = (left.as_number(), right.as_number()) {
            return Self::constant(DType::Bool, predicate.apply(left.dtype(), a, b));
        }
        if let (Some(a), Some(b)) = (left.as_index(), right.as_index())
            && let Some(known) = compare_indices(predicate, a, b)
        {
            return known.into();
        }
        Self::new(DType::Bool, Kind::Compare(predicate, left, right))
    }

    /// `then` where this is true, else `otherwise`. The loads of both must be in bounds.
    pub(crate) fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        self.choose(then.into(), otherwise.into(), Kind::Select)
    }

    /// As [`select`](Self::select), but `then` loads nothing where this is false.
    pub(crate) fn guard(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        self.choose(then.into(), otherwise.into(), Kind::Guard)
    }

    fn choose(self, then: Self, otherwise: Self, kind: fn(Self, Self, Self) -> Kind) -> Self {
        let dtype = common_dtype(then, otherwise);
        let is_weak = self.is_weak && then.is_weak && otherwise.is_weak;
        let (condition, then, otherwise) =
            (self.to(DType::Bool), then.to(dtype), otherwise.to(dtype));
        let result = match condition.as_bool() {
            Some(true) => then,
            Some(false) => otherwise,
            None if then == otherwise => otherwise,
            None if dtype.is_complex() => Self::complex(
                condition.choose(then.real(), otherwise.real(), kind),
                condition.choose(then.imaginary(), otherwise.imaginary(), kind),
            ),
            None => Self::new(dtype, kind(condition, then, otherwise)),
        };
        result.weak_if(is_weak)
    }

    /// The elements that this one is computed from, not counting those inside indices.
    pub(crate) fn operands(self) -> impl Iterator<Item = Self> {
        let operands = match self.kind() {
            Kind::Unary(_, a) | Kind::Cast(a) | Kind::Bitcast(a) => [Some(a), None, None],
            Kind::Binary(_, a, b) | Kind::Compare(_, a, b) | Kind::Complex(a, b) => {
                [Some(a), Some(b), None]
            }
            Kind::MultiplyAdd(a, b, c) | Kind::Select(a, b, c) | Kind::Guard(a, b, c) => {
                [Some(a), Some(b), Some(c)]
            }
            _ => [None; 3],
        };
        operands.into_iter().flatten()
    }
}

fn is_half(dtype: DType) -> bool {
    dtype.opmath() != dtype
}

/// Whether converting `value` to `dtype` loses nothing.
fn holds_exactly(value: Element, dtype: DType) -> bool {
    let from = value.dtype();
    match value.kind() {
        _ if from == DType::Bool => true,
        Kind::Index(index) if dtype == DType::I32 => {
            index.is_at_least(i32::MIN) && index.is_at_most(i32::MAX)
        }
        _ => {
            from.category() == dtype.category()
                && from.size() < dtype.size()
                && from.promote(dtype) == dtype
        }
    }
}

/// Note "Weak elements": a Python number, a size, a literal in an entry, and whatever is computed
/// from these alone, adapt to the other operand. So `x * 0.5` keeps the dtype of a float `x`, and
/// makes an integer `x` an f32. Anything else keeps its dtype, whether or not it folds to a constant.
fn common_dtype(left: Element, right: Element) -> DType {
    let (weak, strong) = match (left.is_weak, right.is_weak) {
        (true, false) => (left.dtype(), right.dtype()),
        (false, true) => (right.dtype(), left.dtype()),
        _ => return left.dtype().promote(right.dtype()),
    };
    match weak {
        _ if weak.category() <= strong.category() => strong,
        DType::F64 => DType::F32,
        DType::C128 => strong.complex(),
        _ => weak,
    }
}

/// Keeps arithmetic on sizes symbolic, so that shape computations fold.
fn index_arithmetic(op: BinaryOp, left: Element, right: Element) -> Option<SymInt> {
    let (a, b) = (left.as_index()?, right.as_index()?);
    let floors = || a.is_at_least(0) && b.is_at_least(1);
    let result = match op {
        BinaryOp::Add => a + b,
        BinaryOp::Subtract => a - b,
        BinaryOp::Multiply => a * b,
        BinaryOp::Min => return Some(a.min(b)),
        BinaryOp::Max => return Some(a.max(b)),
        BinaryOp::Divide if floors() => a / b,
        BinaryOp::Remainder if floors() => a % b,
        _ => return None,
    };
    // Huge constants are hashes or sentinels, which must wrap; symbolic integers saturate.
    let is_modest = |index: SymInt| {
        let coefficients = index.terms().iter().map(|term| term.coefficient);
        coefficients
            .chain([index.offset()])
            .all(|value| value.unsigned_abs() < 1 << 48)
    };
    [a, b, result].into_iter().all(is_modest).then_some(result)
}

fn compare_indices(predicate: Predicate, a: SymInt, b: SymInt) -> Option<bool> {
    let less = |a: SymInt, b: SymInt| {
        a.range().max < b.range().min || (a.range().fits_i64() && (a + 1).is_at_most(b))
    };
    match predicate {
        Predicate::Less if less(a, b) => Some(true),
        Predicate::Less if b.is_at_most(a) => Some(false),
        Predicate::LessOrEqual if a.is_at_most(b) => Some(true),
        Predicate::LessOrEqual if less(b, a) => Some(false),
        Predicate::Equal | Predicate::NotEqual if a == b => Some(predicate == Predicate::Equal),
        Predicate::Equal | Predicate::NotEqual if less(a, b) || less(b, a) => {
            Some(predicate == Predicate::NotEqual)
        }
        _ => None,
    }
}

impl From<SymInt> for Element {
    fn from(index: SymInt) -> Self {
        let element = match (index.as_constant(), index.as_atom()) {
            (Some(value), _) => Self::constant(DType::I64, Number::from_integer(DType::I64, value)),
            (_, Some(Atom::Data(element))) => element,
            _ => Self::new(DType::I64, Kind::Index(index)),
        };
        element.weak_if(true)
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Element {
            fn from(value: $integer) -> Self {
                SymInt::from(value).into()
            }
        }
    )*};
}
integers!(i32, i64, usize);

impl From<f64> for Element {
    fn from(value: f64) -> Self {
        Self::constant(DType::F64, Number::from_float(DType::F64, value)).weak_if(true)
    }
}

impl From<bool> for Element {
    fn from(value: bool) -> Self {
        Self::constant(DType::Bool, Number::from_integer(DType::Bool, value.into())).weak_if(true)
    }
}

impl fmt::Debug for Element {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            Kind::Constant(value) if self.dtype().is_float() => {
                write!(formatter, "{:?}", value.float())
            }
            Kind::Constant(value) => write!(formatter, "{}", value.integer()),
            Kind::Index(index) => write!(formatter, "{index}"),
            Kind::Load(tensor, index) => write!(formatter, "{tensor}{index}"),
            Kind::Unary(op, a) => write!(formatter, "{op:?}({a:?})"),
            Kind::Binary(op, a, b) => write!(formatter, "{op:?}({a:?}, {b:?})"),
            Kind::Compare(predicate, a, b) => write!(formatter, "{predicate:?}({a:?}, {b:?})"),
            Kind::Cast(a) => write!(formatter, "{}({a:?})", self.dtype()),
            other => write!(formatter, "{other:?}"),
        }
    }
}
