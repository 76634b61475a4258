//! Checks the generated tables against facts about PyTorch.

use super::variant::Write;
use super::*;

fn op(name: &str) -> OpId {
    OpId::lookup(&format!("aten.{name}")).unwrap()
}

#[test]
fn every_op_is_found_by_its_name() {
    assert!(OpId::all().filter(|op| op.namespace() == "aten").count() > 3700);
    assert!(OpId::all().all(|op| OpId::from_name(op.name()) == Some(op)));
    assert_eq!(op("add_.Tensor"), aten::ADD__TENSOR);
    assert_eq!((op("size"), op("Size")), (aten::SIZE, aten::SIZE_2));
}

#[test]
fn a_misspelt_op_gets_near_names() {
    let error = OpId::lookup("aten.sofmax.int").unwrap_err().to_string();
    assert_eq!(
        error,
        "no op `aten.sofmax.int`; closest is `aten.softmax.int`"
    );
    assert_eq!(
        OpId::lookup("nothing like it").unwrap_err().to_string(),
        "no op `nothing like it`"
    );
}

#[test]
fn arguments_keep_their_defaults_and_marks() {
    let argument = |op: OpId, name| op.schema().arguments[op.schema().position(name).unwrap()];
    let alpha = argument(aten::ADD_TENSOR, "alpha");
    assert_eq!(
        (alpha.ty, alpha.default, alpha.keyword_only),
        (Type::Scalar, Some(Literal::Int(1)), true)
    );
    let padding = argument(aten::MAX_POOL2D, "padding");
    assert_eq!(
        (padding.ty, padding.default),
        (Type::List(&Type::Int), Some(Literal::Ints(&[0, 0])))
    );
    assert_eq!(
        argument(aten::LAYER_NORM, "eps").default,
        Some(Literal::Float(1e-5))
    );
    assert_eq!(
        argument(aten::GELU, "approximate").default,
        Some(Literal::Str("none"))
    );
    assert_eq!(
        argument(aten::INDEX_TENSOR, "indices").ty.to_string(),
        "Tensor?[]"
    );
    let out = argument(aten::ADD_OUT, "out");
    assert_eq!((out.alias, out.write), (Some("a"), true));
    assert_eq!(aten::ADD_OUT.schema().aliased_argument(0), Some(3));
    assert!(aten::FORMAT.schema().varargs);
}

#[test]
fn traits_follow_annotations_and_overrides() {
    assert!(aten::RELU.is_pure() && !aten::RELU_.is_read_only());
    assert!(aten::T.is_read_only() && !aten::T.has_value_semantics());
    assert_eq!(
        [aten::T, aten::RESHAPE, aten::T_COPY].map(OpId::aliasing),
        [Aliasing::Always, Aliasing::Maybe, Aliasing::Never]
    );
    assert!(aten::RAND.is_random() && aten::RAND.has_value_semantics() && !aten::RAND.is_pure());
    assert!(aten::_ASSERT_SCALAR.has_effect() && !aten::_ASSERT_SCALAR.is_pure());
    let writes = aten::BATCH_NORM.hidden_writes().unwrap();
    assert_eq!((writes.arguments, writes.when), (&[3, 4][..], Some(5)));
}

#[test]
fn variants_pair_by_signature() {
    use VariantKind::*;
    for (name, kind, functional) in [
        ("pow_.Scalar", InPlace, "pow.Tensor_Scalar"),
        ("pow.Scalar_out", Out, "pow.Scalar"),
        ("normal_", InPlace, "normal_functional"),
        ("__iand__.Tensor", InPlace, "__and__.Tensor"),
        ("dropout_", InPlace, "dropout"),
        ("max.dim_max", Out, "max.dim"),
        ("slice_copy.Tensor", Copy, "slice.Tensor"),
        ("transpose_", Metadata, "transpose.int"),
        ("resize_", Metadata, "resize"),
    ] {
        let variant = op(name).variant().unwrap();
        assert_eq!(
            (variant.kind, variant.functional),
            (kind, op(functional)),
            "{name}"
        );
    }
}

#[test]
fn variants_map_their_arguments() {
    use Source::{Argument, ArgumentElseDTypeOf, DTypeOf, Default};
    let arguments = |name| op(name).variant().unwrap().arguments;
    assert_eq!(arguments("polygamma_"), [Argument(1), Argument(0)]);
    assert_eq!(
        arguments("zeros.out"),
        [Argument(0), DTypeOf(1), Default, Default, Default]
    );
    assert_eq!(arguments("cumsum.out")[2], ArgumentElseDTypeOf(2, 3));
    // The partner returns the output and two saved statistics, then the two running ones.
    let writes = op("_native_batch_norm_legit").variant().unwrap().writes;
    assert_eq!(
        writes,
        [
            Write {
                argument: 3,
                result: 3
            },
            Write {
                argument: 4,
                result: 4
            }
        ]
    );
}
