//! `opsmith ops` and `opsmith registry`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::common::Scratch;

#[test]
fn ops_shows_one_op_under_any_spelling() {
    let scratch = Scratch::new();
    let shown = scratch.succeed("ops aten.relu");
    for line in [
        "schema      aten::relu(Tensor self) -> Tensor",
        "traits      AllowsTypeRefinement, HasValueSemantics, ReadOnly, Pure",
        "variants    aten.relu.out, aten.relu_",
        "lowers      yes, by dialects/torch/",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
    for name in [
        "relu",
        "aten::relu",
        "torch.aten.relu",
        "torch.ops.aten.relu.default",
    ] {
        assert_eq!(scratch.succeed(&format!("ops {name}")), shown);
    }
    assert!(
        scratch
            .succeed("ops relu_")
            .contains("yes, through aten.relu")
    );
    assert!(scratch.succeed("ops add").contains("\naten.add.Tensor\n"));
    scratch.refuse("ops aten.sofmax.int", "closest is `aten.softmax.int`");
}

#[test]
fn ops_prints_json() {
    let ops: Vec<serde_json::Value> =
        serde_json::from_str(&Scratch::new().succeed("ops --json")).unwrap();
    let op = |name: &str| ops.iter().find(|op| op["name"] == name).unwrap();
    assert_eq!(
        op("aten.pow_.Scalar")["functional"],
        "aten.pow.Tensor_Scalar"
    );
    assert_eq!(op("aten.add.Tensor")["lowers"], true);
    assert_eq!(op("aten.cudnn_convolution")["lowers"], false);
}

#[test]
fn the_op_reference_is_fresh() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/ops.md");
    let committed = fs::read_to_string(page).unwrap().replace("\r\n", "\n");
    assert!(
        committed == opsmith::registry::reference(),
        "docs/ops.md is stale; refresh it with `cargo run -- ops --emit markdown -o docs`"
    );
}

#[test]
fn mlir_tblgen_accepts_the_ods() {
    let scratch = Scratch::new();
    scratch.succeed("ops --emit ods -o ods");
    let prefix = Path::new(env!("MLIR_SYS_220_PREFIX"));
    let output = Command::new(prefix.join("bin/mlir-tblgen"))
        .args(["-gen-op-decls", "-I", ".", "TorchOps.td", "-I"])
        .arg(prefix.join("include"))
        .current_dir(scratch.path("ods"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let declarations = String::from_utf8(output.stdout).unwrap();
    let aten = opsmith::registry::ops()
        .into_iter()
        .filter(|op| op.name.starts_with("aten."));
    assert_eq!(
        declarations.matches("getOperationName() {").count(),
        aten.count()
    );
    assert!(declarations.contains("class AtenRelu_Op "));
}

#[test]
fn registry_diff_names_the_affected_entries() {
    let scratch = Scratch::new();
    let file = |release, schema| {
        format!("format: 1\npytorch: '{release}'\nops:\n- {{schema: '{schema}'}}\n")
    };
    fs::create_dir(scratch.path("old")).unwrap();
    scratch.write(
        "old/pytorch.yaml",
        file(1, "aten::relu(Tensor self) -> Tensor"),
    );
    scratch.write(
        "new.yaml",
        file(2, "aten::relu(Tensor self, float floor=0.) -> Tensor"),
    );
    let report = scratch.succeed("registry diff old new.yaml");
    assert!(
        report.starts_with("PyTorch 1 to 2: 0 added, 0 removed, 1 changed"),
        "{report}"
    );
    assert!(
        report.contains("affects aten.relu at dialects/torch/"),
        "{report}"
    );
    scratch.refuse("registry diff old absent.yaml", "absent.yaml: ");
}

#[test]
fn registry_export_names_a_missing_python() {
    Scratch::new().refuse(
        "registry export --python ./absent -o out",
        "cannot run ./absent",
    );
}
