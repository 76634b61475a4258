//! `--emit torch`: only ops that torch-mlir lowers, which still compute what PyTorch does.

use std::collections::BTreeSet;

use opsmith::{Emit, Model, Options};

use crate::common::{Scratch, example};
use crate::ops::check_as_text;
use crate::pt2::fixture;

fn text(model: &Model, options: &Options) -> Option<String> {
    String::from_utf8(model.emit(Emit::Torch, options).ok()?).ok()
}

/// The ops of `text` that give tensors, and that the registry does not say torch-mlir lowers.
fn unlowered(text: &str) -> BTreeSet<&str> {
    let registry = include_str!("../../registry/torch-mlir.yaml");
    let is_lowered = |name: &str| {
        let start = format!("  {name}: ");
        (registry.lines()).any(|line| line.starts_with(&start) && line.contains("lowered: true"))
    };
    let gives_tensor = |line: &&str| {
        line.rsplit_once("->")
            .is_some_and(|it| it.1.contains("tensor"))
    };
    let names = text.lines().filter(gives_tensor).filter_map(|line| {
        let name = line.split_once(" = torch.")?.1.split([' ', '(']).next()?;
        Some(name)
            .filter(|it| it.starts_with("aten.") || it.starts_with("prims.") || *it == "operator")
    });
    names.filter(|name| !is_lowered(name)).collect()
}

#[test]
fn decomposed_ops_agree_with_pytorch() {
    let share = check_as_text(12, |model| {
        let text = text(model, &Options::new()).filter(|text| unlowered(text).is_empty())?;
        Some(Model::parse(&text, "text").unwrap())
    });
    assert!(share > 0.85, "torch-mlir lowers only {share} of the cases");
}

#[test]
fn a_number_that_a_decomposition_divides_becomes_a_literal() {
    let source = r#"func.func @f(%x: !torch.vtensor<[4],f32>, %scale: !torch.vtensor<[2],f32>) -> !torch.vtensor<[4],si8> {
      %none = torch.constant.none
      %int8 = torch.constant.int 1
      %two = torch.constant.int 2
      %block = torch.prim.ListConstruct %two : (!torch.int) -> !torch.list<int>
      %0 = torch.operator "torch.torchao.quantize_affine"(%x, %block, %scale, %none, %int8, %none, %none)
        : (!torch.vtensor<[4],f32>, !torch.list<int>, !torch.vtensor<[2],f32>, !torch.none, !torch.int, !torch.none, !torch.none) -> !torch.vtensor<[4],si8>
      return %0 : !torch.vtensor<[4],si8>
    }"#;
    let text = text(&Model::parse(source, "text").unwrap(), &Options::new()).unwrap();
    assert_eq!(unlowered(&text), BTreeSet::new());
}

#[test]
fn legal_ops_stay_whole() {
    let (scratch, model) = (Scratch::new(), example("model.pt2"));
    let command = format!("compile {} --emit torch", model.display());
    assert_eq!(unlowered(&scratch.succeed(&command)), BTreeSet::new());
    let text = scratch.succeed(&format!(
        "{command} --legal-ops aten.linear,torch.aten.relu"
    ));
    assert_eq!(unlowered(&text), BTreeSet::from(["aten.linear"]));
    scratch.refuse(&format!("{command} --legal-ops aten.lineer"), "aten.linear");
}

#[test]
fn unused_statistics_have_the_type_that_torch_mlir_expects() {
    let source = "func.func @f(%x: !torch.vtensor<[1,3,2],f32>, %s: C) -> !torch.vtensor<[1,3,2],f32> {
      %false = torch.constant.bool false
      %eps = torch.constant.float 1.0e-05
      %0 = torch.aten.batch_norm %x, %s, %s, %s, %s, %false, %eps, %eps, %false : !torch.vtensor<[1,3,2],f32>, C, C, C, C,
        !torch.bool, !torch.float, !torch.float, !torch.bool -> !torch.vtensor<[1,3,2],f32>
      return %0 : !torch.vtensor<[1,3,2],f32>
    }";
    let channels = "!torch.vtensor<[3],f32>";
    let model = Model::parse(&source.replace('C', channels), "text").unwrap();
    let text = text(
        &model,
        &Options::new().legal_ops(["aten.native_batch_norm"]),
    )
    .unwrap();
    assert!(
        text.contains(&format!("f32>, {channels}, {channels}\n")),
        "{text}"
    );
    Model::parse(&text, "text")
        .unwrap()
        .check(&Options::new())
        .unwrap();
}

#[test]
fn dynamic_sizes_keep_their_relations_without_binding_ops() {
    let model = Model::load(fixture("derived.pt2")).unwrap();
    let text = text(&model, &Options::new()).unwrap();
    assert!(
        !text.contains("symbolic_int") && !text.contains("bind_symbolic"),
        "{text}"
    );
    let inputs = |model: &Model| format!("{:?}", model.check(&Options::new()).unwrap().inputs);
    assert_eq!(
        inputs(&Model::parse(&text, "text").unwrap()),
        inputs(&model)
    );
}
