//! The loop IR's operations on values that are already printed, for any number of lanes.
//!
//! They compute what `loops::Number` does. A scalar beside a vector is broadcast.

use opsmith_runtime::DType;

use super::list;
use super::{Code, Style, Type, Value};
use crate::loops::{BinaryOp, Number, Predicate, UnaryOp};

/// A constant as MLIR spells it.
pub(crate) fn literal(dtype: DType, value: Number) -> String {
    if dtype == DType::Bool {
        return (value.integer() != 0).to_string();
    }
    if dtype.float8().is_some() {
        return (value.to_bits(dtype) as i8).to_string();
    }
    if !dtype.is_float() {
        let spare = 64 - dtype.bits();
        return (value.integer() << spare >> spare).to_string();
    }
    let float = value.float();
    if !float.is_finite() {
        return format!("0x{:01$X}", value.to_bits(dtype), 2 * dtype.size());
    }
    // MLIR reads a decimal as an f64 and then rounds it, and insists on a point.
    let short = format!("{:?}", float as f32);
    let survives = |read: f64| Number::from_float(dtype, read) == value;
    let text = match dtype == DType::F32 && short.parse().is_ok_and(survives) {
        true => short,
        false => format!("{float:?}"),
    };
    match text.contains('.') {
        true => text,
        false => text.replace('e', ".0e"),
    }
}

impl Code {
    pub(crate) fn constant(&mut self, ty: impl Into<Type>, value: Number) -> Value {
        let ty = ty.into();
        let literal = literal(ty.dtype, value);
        let text = match (ty.lanes, ty.dtype) {
            (1, DType::Bool) => format!("arith.constant {literal}"),
            (1, _) => format!("arith.constant {literal} : {ty}"),
            _ => format!("arith.constant dense<{literal}> : {ty}"),
        };
        let constant = self.pure(ty, text);
        if self.style == Style::Kernel {
            self.constants.insert(constant.name, (ty.dtype, value));
        }
        constant
    }

    /// What `value` is in every lane, if it is a constant of a kernel.
    fn known(&self, value: Value) -> Option<Number> {
        let &(dtype, number) = self.constants.get(&value.name)?;
        (dtype == value.ty.dtype).then_some(number)
    }

    /// A constant of an integer or bool type.
    pub(crate) fn integer(&mut self, ty: impl Into<Type>, value: i64) -> Value {
        let ty = ty.into();
        self.constant(ty, Number::from_integer(ty.dtype, value))
    }

    /// A constant of a float type.
    pub(crate) fn float(&mut self, ty: impl Into<Type>, value: f64) -> Value {
        let ty = ty.into();
        self.constant(ty, Number::from_float(ty.dtype, value))
    }

    /// `value` with `lanes` lanes. It must be a scalar, or have that many already.
    pub(crate) fn splat(&mut self, value: Value, lanes: usize) -> Value {
        if value.ty.lanes == lanes {
            return value;
        }
        let (from, ty) = (value.ty, Type { lanes, ..value.ty });
        match self.known(value) {
            Some(number) => self.constant(ty, number),
            None => self.pure(ty, format!("vector.broadcast {value} : {from} to {ty}")),
        }
    }

    fn widened(&mut self, left: Value, right: Value) -> (Value, Value) {
        let lanes = left.ty.lanes.max(right.ty.lanes);
        (self.splat(left, lanes), self.splat(right, lanes))
    }

    /// An op such as `arith.divui`, whose operands and result have one type.
    pub(crate) fn simple(&mut self, op: &str, left: Value, right: Value) -> Value {
        let (left, right) = self.widened(left, right);
        self.apply(op, &[left, right])
    }

    /// As [`simple`](Self::simple), for any number of operands that are equally wide.
    pub(crate) fn apply(&mut self, op: &str, operands: &[Value]) -> Value {
        let (ty, values) = (operands[0].ty, list(operands));
        let text = match op.strip_prefix("math.") {
            Some(name) if self.style == Style::Ptx && ty.dtype.is_float() => {
                let name = if name == "absf" { "fabs" } else { name };
                let types = list(operands.iter().map(|_| ty));
                format!("llvm.call_intrinsic \"llvm.{name}\"({values}) : ({types}) -> {ty}")
            }
            _ => format!("{op} {values} : {ty}"),
        };
        self.pure(ty, text)
    }

    pub(super) fn convert(&mut self, op: &str, value: Value, dtype: DType) -> Value {
        let (from, to) = (value.ty, value.ty.with(dtype));
        self.pure(to, format!("arith.{op} {value} : {from} to {to}"))
    }

    /// A comparison by MLIR's name for its predicate.
    pub(super) fn test(&mut self, predicate: &str, left: Value, right: Value) -> Value {
        let (left, right) = self.widened(left, right);
        let op = match left.ty.dtype.is_float() {
            true => "cmpf",
            false => "cmpi",
        };
        let text = format!("arith.{op} {predicate}, {left}, {right} : {}", left.ty);
        self.pure(left.ty.with(DType::Bool), text)
    }

    pub(crate) fn unary(&mut self, op: UnaryOp, value: Value) -> Value {
        let ty = value.ty;
        let name = match op {
            UnaryOp::Negate if ty.dtype.is_float() => "arith.negf",
            UnaryOp::Abs if ty.dtype.is_float() => "math.absf",
            UnaryOp::Abs if ty.dtype.is_signed() => "math.absi",
            UnaryOp::Abs => return value,
            UnaryOp::Negate => {
                let zero = self.integer(ty, 0);
                return self.simple("arith.subi", zero, value);
            }
            UnaryOp::Not => {
                let ones = self.integer(ty, -1);
                return self.simple("arith.xori", value, ones);
            }
            UnaryOp::Expm1 if self.style == Style::Kernel => return self.expm1(value),
            UnaryOp::Floor => "math.floor",
            UnaryOp::Ceil => "math.ceil",
            UnaryOp::Trunc => "math.trunc",
            UnaryOp::RoundEven => "math.roundeven",
            UnaryOp::Sqrt => "math.sqrt",
            UnaryOp::Exp => "math.exp",
            UnaryOp::Expm1 => "math.expm1",
            UnaryOp::Log => "math.log",
            UnaryOp::Log1p => "math.log1p",
            UnaryOp::Log2 => "math.log2",
            UnaryOp::Log10 => "math.log10",
            UnaryOp::Sin => "math.sin",
            UnaryOp::Cos => "math.cos",
            UnaryOp::Tan => "math.tan",
            UnaryOp::Asin => "math.asin",
            UnaryOp::Acos => "math.acos",
            UnaryOp::Atan => "math.atan",
            UnaryOp::Sinh => "math.sinh",
            UnaryOp::Cosh => "math.cosh",
            UnaryOp::Tanh => "math.tanh",
            UnaryOp::Asinh => "math.asinh",
            UnaryOp::Acosh => "math.acosh",
            UnaryOp::Atanh => "math.atanh",
            UnaryOp::Erf => "math.erf",
            UnaryOp::Erfc => "math.erfc",
        };
        self.apply(name, &[value])
    }

    /// The kernel passes would turn `math.expm1` into `exp(x) - 1`. Kahan's form stays accurate
    /// near zero, because the rounding of `exp(x)` cancels against that of its logarithm.
    fn expm1(&mut self, x: Value) -> Value {
        let one = self.float(x.ty, 1.0);
        let power = self.unary(UnaryOp::Exp, x);
        let plain = self.simple("arith.subf", power, one);
        let logarithm = self.unary(UnaryOp::Log, power);
        let ratio = self.simple("arith.divf", x, logarithm);
        let corrected = self.simple("arith.mulf", plain, ratio);
        let vanishes = self.test("oeq", power, one);
        let near_zero = self.select(vanishes, x, corrected);
        let magnitude = self.unary(UnaryOp::Abs, x);
        let is_small = self.test("olt", magnitude, one);
        self.select(is_small, near_zero, plain)
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        let (left, right) = self.widened(left, right);
        if left.ty.dtype.is_float() {
            return self.float_binary(op, left, right);
        }
        let signed = left.ty.dtype.is_signed();
        let name = match op {
            BinaryOp::Add => "arith.addi",
            BinaryOp::Subtract => "arith.subi",
            BinaryOp::Multiply => "arith.muli",
            BinaryOp::Divide if signed => "arith.divsi",
            BinaryOp::Divide => "arith.divui",
            BinaryOp::Remainder if signed => "arith.remsi",
            BinaryOp::Remainder => "arith.remui",
            BinaryOp::Min if signed => "arith.minsi",
            BinaryOp::Min => "arith.minui",
            BinaryOp::Max if signed => "arith.maxsi",
            BinaryOp::Max => "arith.maxui",
            BinaryOp::And => "arith.andi",
            BinaryOp::Or => "arith.ori",
            BinaryOp::Xor => "arith.xori",
            BinaryOp::ShiftLeft => "arith.shli",
            BinaryOp::ShiftRight if signed => "arith.shrsi",
            BinaryOp::ShiftRight => "arith.shrui",
            BinaryOp::Power | BinaryOp::Atan2 | BinaryOp::CopySign => {
                unreachable!("{op:?} takes floats")
            }
        };
        let right = match op {
            BinaryOp::Divide | BinaryOp::Remainder => self.safe_divisor(left, right),
            BinaryOp::ShiftLeft | BinaryOp::ShiftRight => {
                let mask = self.integer(left.ty, i64::from(left.ty.dtype.bits()) - 1);
                self.simple("arith.andi", right, mask)
            }
            _ => right,
        };
        self.simple(name, left, right)
    }

    /// One where the division would trap, which gives just the results that the loop IR defines.
    fn safe_divisor(&mut self, dividend: Value, divisor: Value) -> Value {
        let ty = divisor.ty;
        let (zero, one) = (self.integer(ty, 0), self.integer(ty, 1));
        let mut traps = self.test("eq", divisor, zero);
        if ty.dtype.is_signed() {
            let lowest = self.integer(ty, -1 << (ty.dtype.bits() - 1));
            let minus_one = self.integer(ty, -1);
            let is_lowest = self.test("eq", dividend, lowest);
            let negates = self.test("eq", divisor, minus_one);
            let overflows = self.simple("arith.andi", is_lowest, negates);
            traps = self.simple("arith.ori", traps, overflows);
        }
        self.select(traps, one, divisor)
    }

    fn float_binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        let name = match op {
            BinaryOp::Add => "arith.addf",
            BinaryOp::Subtract => "arith.subf",
            BinaryOp::Multiply => "arith.mulf",
            BinaryOp::Divide => "arith.divf",
            BinaryOp::Remainder => "arith.remf",
            BinaryOp::Min => "arith.minimumf",
            BinaryOp::Max => "arith.maximumf",
            BinaryOp::Power => "math.powf",
            BinaryOp::Atan2 => "math.atan2",
            BinaryOp::CopySign => "math.copysign",
            _ => unreachable!("{op:?} takes integers"),
        };
        match (self.style, op) {
            // x86 has one instruction for the first select, and a constant needs no second.
            // `arith.maximumf` also orders zeros, which costs more.
            (Style::Kernel, BinaryOp::Min | BinaryOp::Max) => {
                let order = if op == BinaryOp::Min { "olt" } else { "ogt" };
                let right_wins = self.test(order, right, left);
                let extreme = self.select(right_wins, right, left);
                if self.known(right).is_some_and(|it| !it.float().is_nan()) {
                    return extreme;
                }
                let right_is_nan = self.test("uno", right, right);
                self.select(right_is_nan, right, extreme)
            }
            _ => self.simple(name, left, right),
        }
    }

    /// `a * b + c` in floats. In a kernel it is one instruction, on a CPU that has one.
    pub(crate) fn multiply_add(&mut self, operands: [Value; 3]) -> Value {
        let lanes = operands.iter().map(|value| value.ty.lanes).max();
        let [a, b, c] = operands.map(|value| self.splat(value, lanes.unwrap_or(1)));
        if self.style == Style::Ptx {
            return self.apply("math.fma", &[a, b, c]);
        } else if self.style != Style::Kernel {
            let product = self.simple("arith.mulf", a, b);
            return self.simple("arith.addf", product, c);
        }
        let ty = a.ty;
        let call = format!("llvm.intr.fmuladd({a}, {b}, {c}) : ({ty}, {ty}, {ty}) -> {ty}");
        self.pure(ty, call)
    }

    pub(crate) fn compare(&mut self, predicate: Predicate, left: Value, right: Value) -> Value {
        let [float, signed, unsigned] = match predicate {
            Predicate::Equal => ["oeq", "eq", "eq"],
            Predicate::NotEqual => ["une", "ne", "ne"],
            Predicate::Less => ["olt", "slt", "ult"],
            Predicate::LessOrEqual => ["ole", "sle", "ule"],
        };
        let name = match left.ty.dtype {
            dtype if dtype.is_float() => float,
            dtype if dtype.is_signed() => signed,
            _ => unsigned,
        };
        self.test(name, left, right)
    }

    /// Whether some lane of a vector of bools is true.
    pub(crate) fn any(&mut self, mask: Value) -> Value {
        self.pure(
            DType::Bool,
            format!("vector.reduction <or>, {mask} : {} into i1", mask.ty),
        )
    }

    pub(crate) fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        let lanes = (condition.ty.lanes.max(then.ty.lanes)).max(otherwise.ty.lanes);
        let (then, otherwise) = (self.splat(then, lanes), self.splat(otherwise, lanes));
        let types = match condition.ty.lanes {
            1 => then.ty.to_string(),
            _ => format!("{}, {}", condition.ty, then.ty),
        };
        let text = format!("arith.select {condition}, {then}, {otherwise} : {types}");
        self.pure(then.ty, text)
    }

    pub(crate) fn cast(&mut self, value: Value, to: DType) -> Value {
        let from = value.ty.dtype;
        let by_bits = self.style == Style::Kernel;
        match (from.is_float(), to.is_float()) {
            _ if from == to => value,
            _ if from != DType::F32 && to != DType::F32 && (is_half(from) || is_half(to)) => {
                let single = self.cast(value, DType::F32);
                self.cast(single, to)
            }
            _ if to == DType::Bool => {
                let zero = self.constant(value.ty, Number::default());
                self.compare(Predicate::NotEqual, value, zero)
            }
            _ if let Some(format) = from.float8() => self.widen_float8(value, format),
            _ if let Some(format) = to.float8() => self.round_to_float8(value, to, format),
            (true, true) if by_bits && from == DType::BF16 => self.widen_bfloat(value),
            (true, true) if by_bits && to == DType::BF16 => self.round_to_bfloat(value),
            (true, true) if from.size() < to.size() => self.convert("extf", value, to),
            (true, true) => self.convert("truncf", value, to),
            (true, false) if to == DType::U64 => {
                let (half, zero) = (
                    self.float(value.ty, 2f64.powi(63)),
                    self.float(value.ty, 0.0),
                );
                let is_upper = self.test("oge", value, half);
                let excess = self.select(is_upper, half, zero);
                let lower = self.simple("arith.subf", value, excess);
                let whole = self.cast(lower, DType::I64);
                let top_bit = self.integer(whole.ty, i64::MIN);
                let upper = self.simple("arith.xori", whole, top_bit);
                let bits = self.select(is_upper, upper, whole);
                self.bitcast(bits, to)
            }
            // Few CPUs convert a vector to 64 bits, so that is left for the values which need it.
            (true, false) if by_bits && value.ty.lanes > 1 => {
                let (short, fits) = self.truncate(value, DType::I32);
                let (short, fails) = (self.cast(short, to), self.unary(UnaryOp::Not, fits));
                let is_long = self.any(fails);
                self.guard(is_long, short, |code| code.truncate_through_i64(value, to))
            }
            (true, false) => self.truncate_through_i64(value, to),
            (false, true) if from.is_signed() => self.convert("sitofp", value, to),
            (false, true) => self.convert("uitofp", value, to),
            (false, false) if from == DType::Bool => self.convert("extui", value, to),
            (false, false) if from.size() == to.size() => self.bitcast(value, to),
            (false, false) if from.size() > to.size() => self.convert("trunci", value, to),
            (false, false) if from.is_signed() => self.convert("extsi", value, to),
            (false, false) => self.convert("extui", value, to),
        }
    }

    /// The float `value` as a signed integer, and where it fits one. Elsewhere that is poison.
    fn truncate(&mut self, value: Value, to: DType) -> (Value, Value) {
        let magnitude = self.unary(UnaryOp::Abs, value);
        let limit = self.float(value.ty, 2f64.powi(to.bits() as i32 - 1));
        let fits = self.test("olt", magnitude, limit);
        (self.convert("fptosi", value, to), fits)
    }

    fn truncate_through_i64(&mut self, value: Value, to: DType) -> Value {
        let (whole, fits) = self.truncate(value, DType::I64);
        let lowest = self.integer(whole.ty, i64::MIN);
        let defined = self.select(fits, whole, lowest);
        self.cast(defined, to)
    }

    /// Reads the bits as another dtype of the same size.
    pub(crate) fn bitcast(&mut self, value: Value, to: DType) -> Value {
        let ty = value.ty.with(to);
        match value.ty.dtype == to
            || (value.ty.dtype.is_integer() && to.is_integer())
            || to.size() == 1
        {
            true => Value { ty, ..value },
            false => self.convert("bitcast", value, to),
        }
    }

    fn widen_bfloat(&mut self, value: Value) -> Value {
        let bits = self.bitcast(value, DType::U16);
        let wide = self.cast(bits, DType::U32);
        let sixteen = self.integer(wide.ty, 16);
        let moved = self.simple("arith.shli", wide, sixteen);
        self.bitcast(moved, DType::F32)
    }

    /// Rounds to nearest, ties to even. LLVM would call a function for each lane.
    fn round_to_bfloat(&mut self, value: Value) -> Value {
        let bits = self.bitcast(value, DType::U32);
        let [one, sixteen, under_half, nan] =
            [1, 16, 0x7fff, 0x7fc0].map(|n| self.integer(bits.ty, n));
        let kept = self.simple("arith.shrui", bits, sixteen);
        let odd = self.simple("arith.andi", kept, one);
        let bias = self.simple("arith.addi", under_half, odd);
        let biased = self.simple("arith.addi", bits, bias);
        let rounded = self.simple("arith.shrui", biased, sixteen);
        let is_nan = self.test("uno", value, value);
        let wide = self.select(is_nan, nan, rounded);
        let narrow = self.cast(wide, DType::U16);
        self.bitcast(narrow, DType::BF16)
    }
}

fn is_half(dtype: DType) -> bool {
    dtype.opmath() != dtype
}
