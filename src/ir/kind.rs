//! What an op is: one of PyTorch's, one that gives a program its structure, or just a name.

use std::fmt;
use std::sync::Arc;

use crate::ops::OpId;

/// What an op is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum OpKind {
    /// An op of PyTorch's registry, with one operand for each argument of its schema.
    Registry(OpId),
    Structural(Structural),
    /// `torch.operator "name"`, for a name that the registry lacks.
    Operator(Arc<str>),
    /// An op of another dialect, such as `onnx.Add`, by its full name.
    Other(Arc<str>),
}

impl From<OpId> for OpKind {
    fn from(id: OpId) -> Self {
        Self::Registry(id)
    }
}

impl From<Structural> for OpKind {
    fn from(structural: Structural) -> Self {
        Self::Structural(structural)
    }
}

/// The op's name in messages.
impl fmt::Display for OpKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry(id) => id.fmt(formatter),
            Self::Structural(structural) => formatter.write_str(structural.name()),
            Self::Operator(name) | Self::Other(name) => formatter.write_str(name),
        }
    }
}

macro_rules! structural_ops {
    ($($(#[$comment:meta])* $variant:ident = $name:literal,)*) => {
        /// The ops that no schema describes. Their attributes have torch-mlir's names.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Structural {
            $($(#[$comment])* $variant,)*
        }

        impl Structural {
            /// The full name in MLIR.
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(crate) fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

structural_ops! {
    Module = "builtin.module",
    UnrealizedCast = "builtin.unrealized_conversion_cast",
    /// Holds `sym_name`, and perhaps `sym_visibility`, `arg_attrs` and `res_attrs`. With a body, its
    /// type is that of the block's arguments and of what it returns: see `Module::function_type`.
    Func = "func.func",
    Return = "func.return",
    /// Calls the symbol `callee`.
    Call = "func.call",
    CallIndirect = "func.call_indirect",
    FuncConstant = "func.constant",

    ConstantNone = "torch.constant.none",
    /// This and the other constants and literals hold `value`.
    ConstantInt = "torch.constant.int",
    ConstantFloat = "torch.constant.float",
    ConstantNumber = "torch.constant.number",
    ConstantBool = "torch.constant.bool",
    ConstantStr = "torch.constant.str",
    ConstantDevice = "torch.constant.device",
    TensorLiteral = "torch.tensor.literal",
    ValueTensorLiteral = "torch.vtensor.literal",

    ListConstruct = "torch.prim.ListConstruct",
    ListUnpack = "torch.prim.ListUnpack",
    TupleConstruct = "torch.prim.TupleConstruct",
    TupleUnpack = "torch.prim.TupleUnpack",
    /// Takes all the keys, then all the values.
    DictConstruct = "torch.prim.DictConstruct",

    /// Takes a bool; has two regions, each ending in `IfYield`.
    If = "torch.prim.If",
    IfYield = "torch.prim.If.yield",
    /// Takes the trip limit, the first condition and the carried values. Its block takes the
    /// iteration number and the carried values, and ends in `LoopCondition`.
    Loop = "torch.prim.Loop",
    /// Takes whether to go on, then the carried values.
    LoopCondition = "torch.prim.Loop.condition",
    /// Takes a bool; holds `message`.
    RuntimeAssert = "torch.runtime.assert",

    /// Widens a type, as from `int` to `optional<int>`.
    Derefine = "torch.derefine",
    /// The same tensor, with more or less known about it.
    StaticInfoCast = "torch.tensor_static_info_cast",
    CopyToTensor = "torch.copy.to_tensor",
    CopyToValueTensor = "torch.copy.to_vtensor",
    /// Takes the new contents as a value tensor, then the mutable tensor to write.
    Overwrite = "torch.overwrite.tensor.contents",

    /// Holds `symbol_name`, `min_val` and `max_val`.
    SymbolicInt = "torch.symbolic_int",
    /// Takes a tensor and `SymbolicInt`s; holds the affine map `shape_expressions`.
    BindSymbolicShape = "torch.bind_symbolic_shape",

    ClassType = "torch.class_type",
    ClassTypeTerminator = "torch.class_type_terminator",
    Attr = "torch.attr",
    Method = "torch.method",
    NnModule = "torch.nn_module",
    NnModuleTerminator = "torch.nn_module_terminator",
    Slot = "torch.slot",
    GetAttr = "torch.prim.GetAttr",
    SetAttr = "torch.prim.SetAttr",
    CallMethod = "torch.prim.CallMethod",
    CreateObject = "torch.prim.CreateObject",
    GlobalSlot = "torch.global_slot",
    GlobalSlotGet = "torch.global_slot.get",
    GlobalSlotSet = "torch.global_slot.set",
    GlobalSlotInit = "torch.global_slot.init",
    ModuleInitializer = "torch.global_slot.module_initializer",
    InitializeGlobalSlots = "torch.initialize.global_slots",

    Enter = "torch.prim.Enter",
    Exit = "torch.prim.Exit",
    Load = "torch.prim.Load",
    Store = "torch.prim.Store",
    OperatorTerminator = "torch.operator_terminator",
    LinearParamsCreate = "torch.linear_params.create",
    PerTensorAffineCreate = "torch.per_tensor_affine.create",
    PromoteDtypes = "torch.promote_dtypes",
    ShapeCalculate = "torch.shape.calculate",
    ShapeYield = "torch.shape.calculate.yield",
    ShapeYieldShapes = "torch.shape.calculate.yield.shapes",
    DtypeCalculate = "torch.dtype.calculate",
    DtypeYield = "torch.dtype.calculate.yield",
    DtypeYieldDtypes = "torch.dtype.calculate.yield.dtypes",
}
