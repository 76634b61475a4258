//! Builds a function of torch ops from nothing.

use opsmith_runtime::{DType, Result, Tensor};

use super::{Module, Value};
use crate::ir::{self, Attribute, Elements, NAME, Structural, TensorKind, Type};
use crate::loops::SymInt;
use crate::ops::{self, Literal, OpId};

/// One function, as it is written. The functions of [`aten`](super::aten) and its neighbours add
/// the ops, and the methods here give them their operands.
///
/// A tensor that an op gives has no stated type: compiling infers it, and so does the pass
/// `torch-refine-types`. A method may panic if it is given a [`Value`] of another function.
///
/// ```
/// use opsmith::dialect::{Builder, aten};
/// use opsmith::{DType, Tensor};
///
/// let mut function = Builder::new("forward");
/// let x = function.argument("x", DType::F32, &[None, Some(2)]);
/// let weight = function.tensor(Tensor::from_slice(&[1, 2], &[3.0_f32, -1.0])?);
/// let y = aten::linear(&mut function, x, weight, None);
/// let y = aten::relu(&mut function, y);
/// let module = function.finish(&[y])?;
///
/// # #[cfg(feature = "mlir")] {
/// let model = opsmith::Model::from_module(module, "example").compile(&opsmith::Options::new())?;
/// let outputs = model.run(&mut [Tensor::from_slice(&[2, 2], &[2.0_f32, 1.0, 0.0, 4.0])?])?;
/// assert_eq!(outputs[0].values::<f32>()?, [5.0, 0.0]);
/// # }
/// # Ok::<(), opsmith::Error>(())
/// ```
pub struct Builder {
    module: ir::Module,
    function: ir::Op,
    body: ir::Block,
}

impl Builder {
    /// Starts a public function that has no arguments yet.
    pub fn new(name: &str) -> Self {
        let mut module = ir::Module::default();
        let top = module.top();
        let (function, body) = ir::Builder::at_end(&mut module, top).function(name, []);
        Self {
            module,
            function,
            body,
        }
    }

    fn at_end(&mut self) -> ir::Builder<'_> {
        ir::Builder::at_end(&mut self.module, self.body)
    }

    /// The next input, a tensor. A size that is `None` is dynamic.
    pub fn argument(&mut self, name: &str, dtype: DType, shape: &[Option<usize>]) -> Value {
        let sizes = shape.iter().map(|size| size.map(SymInt::from));
        let position = self.module.arguments(self.body).len();
        let argument = self
            .module
            .add_argument(self.body, Type::vtensor(sizes, dtype));
        let attributes = self.module.argument_attributes_mut(self.function, position);
        attributes.set(NAME, Attribute::string(name));
        Value(argument)
    }

    /// A constant tensor, such as a weight.
    pub fn tensor(&mut self, tensor: Tensor) -> Value {
        Value(
            self.at_end()
                .literal(TensorKind::Value, Elements::dense(tensor)),
        )
    }

    /// A constant for an `int` or a `Scalar` argument.
    pub fn int(&mut self, value: i64) -> Value {
        Value(self.at_end().int(value))
    }

    /// A constant for a `float` or a `Scalar` argument.
    pub fn float(&mut self, value: f64) -> Value {
        Value(self.at_end().float(value))
    }

    /// A constant for a `bool` argument.
    pub fn bool(&mut self, value: bool) -> Value {
        Value(self.at_end().bool(value))
    }

    /// A constant for a `str` argument.
    pub fn string(&mut self, text: &str) -> Value {
        Value(self.at_end().string(text))
    }

    /// A constant for a `ScalarType` argument.
    pub fn dtype(&mut self, dtype: DType) -> Value {
        Value(self.at_end().dtype(dtype))
    }

    /// Python's `None`, for an optional argument that has no default.
    pub fn none(&mut self) -> Value {
        Value(self.at_end().none())
    }

    /// A constant for an `int[]` argument.
    pub fn ints(&mut self, values: &[i64]) -> Value {
        Value(self.at_end().int_list(values))
    }

    /// A list of tensors or of numbers. Among tensors, an item may be [`none`](Self::none).
    pub fn list(&mut self, items: &[Value]) -> Value {
        let items: Vec<_> = items.iter().map(|item| item.0).collect();
        let (types, tensor) = (
            self.module.types(&items),
            Type::unknown_tensor(TensorKind::Value),
        );
        let element = match types.first() {
            _ if types.contains(&Type::None) => Type::optional(tensor),
            None | Some(Type::Tensor(_)) => tensor,
            Some(number) => number.clone(),
        };
        Value(self.at_end().list(element, &items))
    }

    /// Ends the function with these results, and verifies it.
    pub fn finish(mut self, results: &[Value]) -> Result<Module> {
        let results: Vec<_> = results.iter().map(|result| result.0).collect();
        self.at_end().op(Structural::Return, &results, []);
        ir::verify(&self.module)?;
        Ok(Module(self.module))
    }

    /// Adds the op `id`, which has `N` results. An operand that is `None` takes its default.
    pub(super) fn call<const N: usize>(&mut self, id: OpId, given: &[Option<Value>]) -> [Value; N] {
        let (mut builder, schema) = (self.at_end(), id.schema());
        let operand = |(value, argument): (&Option<Value>, &ops::Argument)| match value {
            Some(value) => value.0,
            None => builder.schema_literal(argument.default.unwrap_or(Literal::None), argument.ty),
        };
        let operands: Vec<_> = given.iter().zip(&schema.arguments).map(operand).collect();
        let types = schema.returns.iter().map(|result| loosest(result.ty));
        let op = builder.op(id, &operands, types);
        std::array::from_fn(|position| Value(self.module.results(op)[position]))
    }
}

/// The type that says no more than a schema does.
fn loosest(declared: ops::Type) -> Type {
    use ops::Type as Schema;
    match declared {
        Schema::Tensor => Type::unknown_tensor(TensorKind::Value),
        Schema::Int | Schema::ScalarType | Schema::Layout | Schema::MemoryFormat => Type::Int,
        Schema::Float => Type::Float,
        Schema::Bool => Type::Bool,
        Schema::Scalar | Schema::Complex => Type::Number,
        Schema::Str => Type::Str,
        Schema::Device => Type::Device,
        Schema::Generator => Type::Generator,
        Schema::None => Type::None,
        Schema::Optional(inner) => Type::optional(loosest(*inner)),
        Schema::List(item) => Type::list(loosest(*item)),
        Schema::Tuple(items) => Type::Tuple(items.iter().copied().map(loosest).collect()),
        Schema::Any | Schema::Variable(_) | Schema::Dict(..) | Schema::Other(_) => Type::Any,
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Builder").finish_non_exhaustive()
    }
}
