//! Each op's custom form as a template, which both the parser and the printer follow.
//!
//! Outside angle brackets a template is literal text. Inside them:
//!
//! | | |
//! |---|---|
//! | `<1>`, `<1..>` | an operand, or the operands from that one on |
//! | `<:1>`, `<:1..>` | their types |
//! | `<=name>`, `<@name>` | an attribute; a string attribute spelt as a symbol |
//! | `<dict>` | the attributes that the template does not name, if any |
//! | `<results>`, `<signature 1>` | the result types; `(operand types from 1 on) -> results` |
//! | `<gives T>` | nothing: the one result has type `T` |
//! | `<if 1>`…`<end>` | text that is there only when operand 1 is |
//!
//! The rest are described at [`Piece`].

use super::{OpKind, Structural};
use crate::ops::OpId;

/// One step of a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Text(&'static str),
    Operand(usize),
    Operands(usize),
    OperandType(usize),
    OperandTypes(usize),
    Attribute(&'static str),
    SymbolName(&'static str),
    /// `<typed>`: the attribute `value` with its type, which is also the result's.
    TypedValue,
    /// `<private>`: that word, for the unit attribute `isPrivate`.
    Private,
    /// `<visibility>`: the attribute `sym_visibility`, if any.
    Visibility,
    Dictionary,
    Results,
    /// `<same>`: one type, of the operands and the result alike.
    SameType,
    Signature(usize),
    Gives(&'static str),
    If(usize),
    End,
    Region,
    /// `<regions>`: any number, with commas between them.
    Regions,
    /// `<half 0>`: that half of the operands, with their types.
    Half(usize),
    /// `<slots>`: `@slot(%value : type)` for each name in `slotSymNames`.
    Slots,
    /// `<successor>`: `^block(%values : types)`.
    Successor,
}

impl Piece {
    fn parse(text: &'static str) -> Self {
        let number = |text: &str| text.parse().expect("templates are tested");
        match text.split_once(' ') {
            Some(("signature", from)) => return Self::Signature(number(from)),
            Some(("gives", ty)) => return Self::Gives(ty),
            Some(("if", index)) => return Self::If(number(index)),
            Some(("half", index)) => return Self::Half(number(index)),
            _ => {}
        }
        match (text, text.split_at(1), text.strip_suffix("..")) {
            ("dict", ..) => Self::Dictionary,
            ("results", ..) => Self::Results,
            ("typed", ..) => Self::TypedValue,
            ("private", ..) => Self::Private,
            ("visibility", ..) => Self::Visibility,
            ("same", ..) => Self::SameType,
            ("end", ..) => Self::End,
            ("region", ..) => Self::Region,
            ("regions", ..) => Self::Regions,
            ("slots", ..) => Self::Slots,
            ("successor", ..) => Self::Successor,
            (_, ("=", name), _) => Self::Attribute(name),
            (_, ("@", name), _) => Self::SymbolName(name),
            (_, (":", _), Some(from)) => Self::OperandTypes(number(&from[1..])),
            (_, (":", index), None) => Self::OperandType(number(index)),
            (_, _, Some(from)) => Self::Operands(number(from)),
            _ => Self::Operand(number(text)),
        }
    }

    /// The attribute that this piece spells, which the dictionary then leaves out.
    pub(super) fn attribute(self) -> Option<&'static str> {
        match self {
            Self::Attribute(name) | Self::SymbolName(name) => Some(name),
            Self::TypedValue => Some("value"),
            Self::Private => Some("isPrivate"),
            Self::Visibility => Some("sym_visibility"),
            Self::Slots => Some("slotSymNames"),
            Self::Successor => Some(SEGMENT_SIZES),
            _ => None,
        }
    }
}

/// How `cf.cond_br` divides its operands, which the generic form must state.
pub(super) const SEGMENT_SIZES: &str = "operandSegmentSizes";

pub(super) fn pieces(mut template: &'static str) -> impl Iterator<Item = Piece> + Clone {
    std::iter::from_fn(move || {
        if let Some(rest) = template.strip_prefix('<') {
            let (piece, rest) = rest.split_once('>')?;
            template = rest;
            return Some(Piece::parse(piece));
        }
        let (text, rest) = template.split_at(template.find('<').unwrap_or(template.len()));
        template = rest;
        (!text.is_empty()).then_some(Piece::Text(text))
    })
}

pub(super) const OPERATOR: &str = " <=name>(<0..>)<dict> : <signature 0><regions>";

/// `None` for `func.func` and `builtin.module`, which have code of their own, and for
/// `torch.constant.number`, which has only the generic form.
pub(super) fn structural_template(structural: Structural) -> Option<&'static str> {
    use Structural as S;
    Some(match structural {
        S::Module | S::Func | S::ConstantNumber => return None,
        S::UnrealizedCast => "<if 0> <0..> : <:0..><end> to <results><dict>",
        S::Return
        | S::IfYield
        | S::ShapeYield
        | S::ShapeYieldShapes
        | S::DtypeYield
        | S::DtypeYieldDtypes => YIELD,
        S::Call => " <=callee>(<0..>)<dict> : <signature 0>",
        S::CallIndirect => " <0>(<1..>)<dict> : <signature 1>",
        S::FuncConstant => "<dict> <=value> : <results>",
        S::ConstantNone => "<dict><gives !torch.none>",
        S::ConstantInt => " <=value><dict><gives !torch.int>",
        S::ConstantFloat => " <=value><dict><gives !torch.float>",
        S::ConstantBool => " <=value><dict><gives !torch.bool>",
        S::ConstantStr => " <=value><dict><gives !torch.str>",
        S::ConstantDevice => " <=value><dict><gives !torch.Device>",
        S::TensorLiteral | S::ValueTensorLiteral => "(<=value>)<dict> : <results>",
        S::ListConstruct | S::PromoteDtypes => " <0..><dict> : <signature 0>",
        S::TupleConstruct | S::PerTensorAffineCreate => PLAIN,
        S::ListUnpack | S::TupleUnpack | S::Exit => " <0><dict> : <:0> -> <results>",
        S::DictConstruct => " keys(<half 0>) values(<half 1>)<dict> -> <results>",
        S::If => " <0> -> (<results>) <region> else <region><dict>",
        S::Loop => " <0>, <1>, init(<2..>) <region><dict> : <signature 0>",
        S::LoopCondition => " <0>, iter(<if 1><1..> : <:1..><end>)<dict>",
        S::RuntimeAssert => " <0>, <=message><dict>",
        S::Derefine | S::StaticInfoCast => CAST,
        S::CopyToTensor | S::CopyToValueTensor => " <0><dict> : <results>",
        S::Overwrite => " <0> overwrites <1><dict> : <:0..>",
        S::SymbolicInt => {
            " <=symbol_name> {min_val = <=min_val>, max_val = <=max_val>}<dict> : <results>"
        }
        S::BindSymbolicShape => " <0>, [<1..>], <=shape_expressions><dict> : <:0>",
        S::ClassType => " <@sym_name> <region><dict>",
        S::ClassTypeTerminator | S::NnModuleTerminator => "<dict>",
        S::Attr => "<private> <=name> : <=type><dict>",
        S::Method => "<private> <=name>, <=function><dict>",
        S::NnModule => " <region><dict> : <results>",
        S::Slot | S::Store => " <=name>, <0><dict> : <:0>",
        S::GetAttr => " <0>[<=name>]<dict> : <:0> -> <results>",
        S::SetAttr => " <0>[<=name>] = <1><dict> : <:0..>",
        S::CallMethod => " <0>[<=name>] (<1..>)<dict> : <:0>, <signature 1>",
        S::CreateObject => "<dict> <results>",
        S::GlobalSlot => "<visibility> <@sym_name><dict> : <=typeBound>",
        S::GlobalSlotGet => " <=slot><dict> : <results>",
        S::GlobalSlotSet => " <=slot> = <0><dict> : <:0>",
        S::GlobalSlotInit => " <0><dict> : <:0>",
        S::ModuleInitializer => " <region><dict>",
        S::InitializeGlobalSlots => "<dict> [<slots>]",
        S::Enter => " <0><dict> : <:0><gives !torch.none>",
        S::Load => " <=name><dict> : <results>",
        S::OperatorTerminator => " <0..><dict> : <:0..>",
        S::LinearParamsCreate => " <0..><dict> : <:0..><gives !torch.LinearParams>",
        S::ShapeCalculate => " <region> shapes <region><dict> : <results>",
        S::DtypeCalculate => " <region> dtypes <region><dict> : <results>",
    })
}

const PLAIN: &str = " <0..><dict> : <:0..> -> <results>";
const YIELD: &str = "<dict><if 0> <0..> : <:0..><end>";
const CAST: &str = " <0><dict> : <:0> to <results>";

/// The ops of other dialects that turn up beside torch ops. Any other needs the generic form.
pub(super) fn foreign_template(name: &str) -> Option<&'static str> {
    Some(match name {
        "arith.constant" | "onnx.Constant" => "<dict> <typed>",
        "arith.addi" | "arith.subi" | "arith.muli" | "arith.andi" | "arith.ori" | "arith.xori"
        | "arith.addf" | "arith.subf" | "arith.mulf" | "arith.divf" => " <0>, <1><dict> : <same>",
        "arith.index_cast" | "arith.extsi" | "arith.extui" | "arith.extf" | "arith.trunci"
        | "arith.truncf" | "arith.sitofp" | "arith.fptosi" | "tensor.cast" => CAST,
        "tensor.empty" => "(<0..>)<dict> : <results>",
        "tensor.dim" => "<dict> <0>, <1> : <:0><gives index>",
        "cf.assert" => " <0>, <=msg><dict>",
        "cf.br" => " <successor><dict>",
        "cf.cond_br" => " <0>, <successor>, <successor><dict>",
        "onnx.Return" | "onnx.Yield" => YIELD,
        "torch_c.to_builtin_tensor" | "torch_c.from_builtin_tensor" => {
            " <0><dict> : <:0> -> <results>"
        }
        "torch_c.to_i1" => " <0><dict><gives i1>",
        "torch_c.to_i64" | "torch_c.generator_to_i64" => " <0><dict><gives i64>",
        "torch_c.to_f64" => " <0><dict><gives f64>",
        "torch_c.from_i1" => " <0><dict><gives !torch.bool>",
        "torch_c.from_i64" => " <0><dict><gives !torch.int>",
        "torch_c.from_f64" => " <0><dict><gives !torch.float>",
        "torch_c.i64_to_generator" => " <0><dict><gives !torch.Generator>",
        "torch_c.get_next_seed" => "<dict> : <signature 0>",
        _ if name.starts_with("torch.") => PLAIN,
        _ => return None,
    })
}

/// The terminator that the custom form of `kind` leaves unwritten.
pub(super) fn implicit_terminator(kind: &OpKind) -> Option<Structural> {
    match kind {
        OpKind::Structural(Structural::ClassType) => Some(Structural::ClassTypeTerminator),
        OpKind::Structural(Structural::NnModule) => Some(Structural::NnModuleTerminator),
        _ => None,
    }
}

/// The registry op that `torch.operator "name"` means. Importers differ on the `torch.` prefix.
pub(crate) fn operator_named(name: &str) -> Option<OpId> {
    OpId::from_name(name.strip_prefix("torch.").unwrap_or(name))
}

/// The custom form of a registry op that torch-mlir defines.
pub(super) fn registry_template(id: OpId) -> &'static str {
    let schema = id.schema();
    match (
        schema.varargs,
        schema.varreturns || !schema.returns.is_empty(),
    ) {
        (true, true) => "(<0..>)<dict> : <:0..> -> <results>",
        (true, false) => "(<0..>)<dict> : <:0..>",
        (false, true) if schema.arguments.is_empty() => "<dict> : <results>",
        (false, true) => PLAIN,
        (false, false) if schema.arguments.is_empty() => "<dict>",
        (false, false) => " <0..><dict> : <:0..>",
    }
}
