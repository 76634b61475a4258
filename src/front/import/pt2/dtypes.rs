//! What decided dtypes while the model was traced, and shows only in those that were recorded:
//! autocast, and the default dtype.

use opsmith_runtime::{DType, Result};

use super::nodes::{Importer, given, op_name};
use super::schema::{self, Argument, Graph, Node};
use crate::ir::{Constant, TensorType, Type, Value};
use crate::ops::{self, Aliasing, OpId, aten};

/// The default float type, if some node shows that it was not float32: a factory or a pointwise op
/// that makes another of integers and numbers alone, without being told to.
pub(super) fn other_default(graph: &Graph) -> Option<DType> {
    let dtype = |argument: &Argument| {
        let meta = graph.tensor_values.get(argument.name()?)?;
        schema::element_type(meta.dtype)?.dtype()
    };
    let shown = |node: &Node| {
        let id = OpId::from_name(op_name(&node.target))?;
        let made = dtype(node.outputs.first()?)?.part();
        let mut operands = node.inputs.iter().filter_map(|input| dtype(&input.arg));
        let is_told = !matches!(given(node, "dtype"), None | Some(Argument::None(_)));
        let is_factory = id.schema().position("dtype").is_some()
            && (id.schema().arguments.iter()).all(|it| it.ty.innermost() != ops::Type::Tensor);
        let follows_default =
            is_factory || id.tags().contains(&"pointwise") || id.name().starts_with("aten.where");
        // `float_power` is always in float64.
        let is_evidence = follows_default
            && !is_told
            && !id.name().contains("float_power")
            && !operands.any(DType::is_inexact);
        (is_evidence && made.is_float() && made != DType::F32).then_some(made)
    };
    let nested = |node: &Node| {
        node.inputs.iter().find_map(|input| match &input.arg {
            Argument::Graph(inner) => other_default(&inner.graph),
            _ => None,
        })
    };
    graph
        .nodes
        .iter()
        .find_map(|node| shown(node).or_else(|| nested(node)))
}

/// Whether autocast converts from and to `dtype`.
fn is_eligible(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16 | DType::F32)
}

impl Importer<'_, '_> {
    pub(super) fn dtype_of(&self, tensor: Value) -> Option<DType> {
        self.builder.module.tensor_type(tensor)?.dtype()
    }

    /// Spells out the casts that autocast made before `id`, whose results have the recorded `types`.
    ///
    /// They show where an op that needs one dtype has several, and where a result has a dtype that
    /// neither an operand nor an argument gives it.
    pub(super) fn autocast(
        &mut self,
        id: OpId,
        operands: &mut [Value],
        types: &[Type],
    ) -> Result<()> {
        let result = types.first().and_then(|ty| ty.as_tensor()?.dtype());
        let Some(wanted) = result.map(DType::part).filter(|&it| is_eligible(it)) else {
            return Ok(());
        };
        let (module, arguments) = (&*self.builder.module, &id.schema().arguments);
        let items = |operand: Value| {
            module
                .list_items(operand)
                .map_or(vec![operand], <[_]>::to_vec)
        };
        // A mask of floats may differ from the scores without autocast too.
        let found: Vec<DType> = (operands.iter().zip(arguments))
            .filter(|(_, argument)| argument.name != "attn_mask")
            .flat_map(|(&operand, _)| items(operand))
            .filter_map(|item| self.dtype_of(item).filter(|it| it.is_inexact()))
            .map(DType::part)
            .collect();
        let is_told = |(&operand, argument): (&Value, &ops::Argument)| {
            argument.ty.required() == ops::Type::ScalarType
                && module.constant(operand) != Some(Constant::None)
        };
        let is_unexplained = !found.contains(&wanted)
            && id.namespace() == "aten"
            && id.is_read_only()
            && id.aliasing() == Aliasing::Never
            && !operands.iter().zip(arguments).any(is_told);
        let differs = found.iter().any(|&dtype| dtype != wanted);
        if !(differs
            && (id.is_autocast() || is_unexplained)
            && found.iter().all(|&it| is_eligible(it)))
        {
            return Ok(());
        }
        for (operand, argument) in operands.iter_mut().zip(arguments) {
            *operand = match self.builder.module.list_items(*operand).map(<[_]>::to_vec) {
                Some(items) if argument.ty.innermost() == ops::Type::Tensor => {
                    let items: Vec<Value> = items
                        .into_iter()
                        .map(|item| self.cast_to(item, wanted))
                        .collect::<Result<_>>()?;
                    self.builder.list(Type::unknown_tensor(self.kind), &items)
                }
                _ => self.cast_to(*operand, wanted)?,
            };
        }
        Ok(())
    }

    fn cast_to(&mut self, operand: Value, dtype: DType) -> Result<Value> {
        let ty = self.builder.module.tensor_type(operand);
        let Some(ty) = ty.filter(|ty| {
            ty.dtype()
                .is_some_and(|own| own != dtype && is_eligible(own))
        }) else {
            return Ok(operand);
        };
        let ty = TensorType {
            element: dtype.into(),
            ..ty.clone()
        };
        let operands = [operand, self.builder.dtype(dtype)];
        self.builder.call_value(aten::_TO_COPY, &operands, ty)
    }
}
