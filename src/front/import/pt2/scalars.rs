//! Python's operators on sizes and other numbers, as the registry's scalar ops.

use opsmith_runtime::{DType, Result, bail};

use super::nodes::Importer;
use crate::ir::{
    Attribute, Block, Builder, Constant, Position, Structural, TensorType, Type, Value,
};
use crate::ops::{self, OpId, aten};

/// The stem of the op for a function of `operator`, `math` or `torch`, or an operator's spelling.
fn stem(function: &str, count: usize) -> Option<&'static str> {
    Some(match (function, count) {
        ("neg" | "-", 1) => "aten.neg",
        ("abs", 1) => "prim.abs",
        ("floor", 1) => "aten.floor",
        ("ceil", 1) => "aten.ceil",
        ("round", 1) => "aten.round",
        ("sqrt" | "sym_sqrt" | "_sym_sqrt", 1) => "aten.sqrt",
        ("sin", 1) => "aten.sin",
        ("cos", 1) => "aten.cos",
        ("tan", 1) => "aten.tan",
        ("asin", 1) => "aten.asin",
        ("acos", 1) => "aten.acos",
        ("atan", 1) => "aten.atan",
        ("sinh", 1) => "aten.sinh",
        ("cosh", 1) => "aten.cosh",
        ("tanh", 1) => "aten.tanh",
        ("exp", 1) => "aten.exp",
        ("log", 1) => "aten.log",
        ("xor" | "^", 2) => "aten.__xor__",
        ("add" | "+", 2) => "aten.add",
        ("sub" | "-", 2) => "aten.sub",
        ("mul" | "*", 2) => "aten.mul",
        ("truediv" | "/", 2) => "aten.div",
        ("floordiv" | "//", 2) => "aten.floordiv",
        ("mod" | "%", 2) => "aten.remainder",
        ("pow" | "**", 2) => "aten.pow",
        ("eq" | "==", 2) => "aten.eq",
        ("ne" | "!=", 2) => "aten.ne",
        ("lt" | "<", 2) => "aten.lt",
        ("le" | "<=", 2) => "aten.le",
        ("gt" | ">", 2) => "aten.gt",
        ("ge" | ">=", 2) => "aten.ge",
        ("and_" | "and" | "&", 2) => "aten.__and__",
        ("or_" | "or" | "|", 2) => "aten.__or__",
        ("lshift" | "<<", 2) => "aten.__lshift__",
        ("rshift" | ">>", 2) => "aten.__rshift__",
        ("sym_min" | "min", 2) => "prim.min",
        ("sym_max" | "max", 2) => "prim.max",
        _ => return None,
    })
}

impl Importer<'_, '_> {
    /// `function(operands)`, or `None` if that is not a function of numbers that export knows.
    pub(super) fn scalar_op(
        &mut self,
        function: &str,
        operands: &[Value],
    ) -> Result<Option<Value>> {
        let types = self.builder.module.types(operands);
        if !(types.iter()).all(|ty| matches!(ty, Type::Int | Type::Float | Type::Bool)) {
            return Ok(None);
        }
        Ok(Some(match (function, operands) {
            ("pos", &[value]) => value,
            ("trunc" | "sym_int" | "int", &[value]) => self.convert_scalar(value, &Type::Int)?,
            ("sym_float" | "float", &[value]) => self.convert_scalar(value, &Type::Float)?,
            ("cast_symbool_to_symint_guardless", &[value]) => {
                self.convert_scalar(value, &Type::Int)?
            }
            ("log2", &[value]) => self.binary_logarithm(value)?,
            ("round", &[value, digits]) => self.rounded(value, digits)?,
            ("sym_not" | "not", &[value]) => {
                let value = self.convert_scalar(value, &Type::Bool)?;
                self.builder.value(aten::__NOT__, &[value], Type::Bool)
            }
            ("sym_ite" | "if", &[condition, then, otherwise]) if types[1] == types[2] => {
                let condition = self.convert_scalar(condition, &Type::Bool)?;
                let op = (self.builder).op(Structural::If, &[condition], [types[1].clone()]);
                for value in [then, otherwise] {
                    let block = self.builder.module.add_region(op, []);
                    Builder::at_end(self.builder.module, block).op(
                        Structural::IfYield,
                        &[value],
                        [],
                    );
                }
                self.builder.module.result(op)
            }
            ("sym_sum" | "min" | "max", &[first, ref rest @ ..])
                if rest.len() != 1 || function == "sym_sum" =>
            {
                let step = if function == "sym_sum" { "+" } else { function };
                return rest
                    .iter()
                    .try_fold(Some(first), |running, &next| match running {
                        Some(running) => self.scalar_op(step, &[running, next]),
                        None => Ok(None),
                    });
            }
            _ => return self.arithmetic(function, operands, &types),
        }))
    }

    /// No op on numbers gives it, and a quotient of two logarithms would miss whole powers.
    fn binary_logarithm(&mut self, value: Value) -> Result<Value> {
        let ty = Type::from(TensorType::new(self.kind, [None; 0], DType::F64));
        let operands = [value, self.builder.dtype(DType::F64)];
        let tensor = (self.builder).call_value(aten::SCALAR_TENSOR, &operands, ty.clone())?;
        let logarithm = self.builder.value(aten::LOG2, &[tensor], ty);
        self.convert_scalar(logarithm, &Type::Float)
    }

    /// Python's `round(value, digits)`, which decides a tie by the exact value.
    fn rounded(&mut self, value: Value, digits: Value) -> Result<Value> {
        let Some(digits @ -11..=11) = self.builder.module.constant_int(digits) else {
            bail!(Unsupported; "`round` takes a constant number of digits, from -11 to 11");
        };
        let scale = self.builder.float(10f64.powi(digits.abs() as i32));
        let [there, back] = if digits < 0 { ["/", "*"] } else { ["*", "/"] };
        let mut scaled = self.apply(there, &[value, scale])?;
        if digits > 0 {
            // Split in halves, the product is exact. What it lost then nudges it off a false tie.
            let [splitter, zero, nudge] =
                [134_217_729.0, 0.0, 0.25].map(|it| self.builder.float(it));
            let spread = self.apply("*", &[value, splitter])?;
            let excess = self.apply("-", &[spread, value])?;
            let high = self.apply("-", &[spread, excess])?;
            let low = self.apply("-", &[value, high])?;
            let [high, low] = [
                self.apply("*", &[high, scale])?,
                self.apply("*", &[low, scale])?,
            ];
            let lost = self.apply("-", &[high, scaled])?;
            let lost = self.apply("+", &[lost, low])?;
            let [up, down] = [
                self.apply(">", &[lost, zero])?,
                self.apply("<", &[lost, zero])?,
            ];
            let direction = self.apply("-", &[up, down])?;
            let (half, one) = (self.builder.float(0.5), self.builder.float(1.0));
            let fraction = self.apply("%", &[scaled, one])?;
            let is_tie = self.apply("==", &[fraction, half])?;
            let step = self.apply("*", &[direction, is_tie])?;
            let step = self.apply("*", &[step, nudge])?;
            scaled = self.apply("+", &[scaled, step])?;
        }
        let whole = self.apply("round", &[scaled])?;
        self.apply(back, &[whole, scale])
    }

    fn arithmetic(
        &mut self,
        function: &str,
        operands: &[Value],
        types: &[Type],
    ) -> Result<Option<Value>> {
        let Some(stem) = stem(function, operands.len()) else {
            return Ok(None);
        };
        let overload = |name| OpId::from_name(&format!("{stem}.{name}"));
        let is_negative = |&value: &Value| {
            self.builder
                .module
                .constant_int(value)
                .is_some_and(|value| value < 0)
        };
        let (id, ty) = match overload("bool") {
            Some(id) if types.iter().all(|ty| *ty == Type::Bool) => (Some(id), Type::Bool),
            _ if types.contains(&Type::Float) => (overload("float"), Type::Float),
            _ if stem != "aten.pow" => (overload("int"), Type::Int),
            _ if operands.last().is_some_and(is_negative) => (overload("float"), Type::Float),
            _ => (overload("int_to_int"), Type::Int),
        };
        let Some(id) = id else {
            return Ok(None);
        };
        let operands = operands
            .iter()
            .map(|&value| self.convert_scalar(value, &ty));
        let operands: Vec<Value> = operands.collect::<Result<_>>()?;
        let ty = match id.schema().returns[0].ty {
            ops::Type::Bool => Type::Bool,
            ops::Type::Float => Type::Float,
            _ => Type::Int,
        };
        let value = self.builder.value(id, &operands, ty);
        match function {
            "round" => self.convert_scalar(value, &Type::Int).map(Some),
            _ => Ok(Some(value)),
        }
    }

    /// Python's `int(value)`, `float(value)` or `bool(value)`.
    pub(super) fn convert_scalar(&mut self, value: Value, ty: &Type) -> Result<Value> {
        let module = &*self.builder.module;
        let id = match (module.constant(value), module.ty(value), ty) {
            (_, found, _) if found == ty => return Ok(value),
            (Some(Constant::Int(value)), _, Type::Float) => {
                return Ok(self.builder.float(value as f64));
            }
            (Some(Constant::Int(value)), _, Type::Bool) => {
                return Ok(self.builder.bool(value != 0));
            }
            (Some(Constant::Bool(value)), _, Type::Int) => {
                return Ok(self.builder.int(value.into()));
            }
            (_, Type::Tensor(_), Type::Int) => aten::INT_TENSOR,
            (_, Type::Tensor(_), Type::Float) => aten::FLOAT_TENSOR,
            (_, Type::Tensor(_), Type::Bool) => aten::BOOL_TENSOR,
            (_, Type::Float, Type::Int) => aten::INT_FLOAT,
            (_, Type::Bool, Type::Int) => aten::INT_BOOL,
            (_, Type::Int, Type::Float) => aten::FLOAT_SCALAR,
            (_, Type::Bool, Type::Float) => aten::FLOAT_BOOL,
            (_, Type::Int, Type::Bool) => aten::BOOL_INT,
            (_, Type::Float, Type::Bool) => aten::BOOL_FLOAT,
            (_, found, _) => bail!("expected {ty}, found {found}"),
        };
        Ok(self.builder.value(id, &[value], ty.clone()))
    }

    pub(super) fn assert(&mut self, condition: Value, message: &str) -> Result<()> {
        let condition = self.convert_scalar(condition, &Type::Bool)?;
        let op = self.builder.op(Structural::RuntimeAssert, &[condition], []);
        (self.builder.module).set_attribute(op, "message", Attribute::string(message));
        Ok(())
    }

    /// Runs `build` with the builder at the end of `block`.
    pub(super) fn inside<T>(&mut self, block: Block, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.builder.position, Position::End(block));
        let result = build(self);
        self.builder.position = outer;
        result
    }
}
