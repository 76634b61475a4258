//! What the scheduler chooses for small models, in the text forms of the loop IR and the plan.

use std::path::Path;

use opsmith::dialect::{Builder, Value, aten};
use opsmith::{DType, Emit, Model, Options, Target};

use crate::common::{Scratch, floats, noise};
use crate::pt2::fixture;

/// The plan depends on the CPU, so it is named.
fn options() -> Options {
    Options::new().target(Target::new(Some("x86_64-linux-gnu"), Some("x86-64-v3")).unwrap())
}

fn text(model: &Model, kind: Emit, options: &Options) -> String {
    String::from_utf8(model.emit(kind, options).unwrap()).unwrap()
}

fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/plans"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// A function of one input.
fn model(shape: &[usize], body: impl FnOnce(&mut Builder, Value) -> Value) -> Model {
    let (mut function, shape) = (Builder::new("f"), shape.iter().copied().map(Some));
    let x = function.argument("x", DType::F32, &shape.collect::<Vec<_>>());
    let result = body(&mut function, x);
    Model::from_module(function.finish(&[result]).unwrap(), "model")
}

fn weight(function: &mut Builder, shape: &[usize]) -> Value {
    function.tensor(floats(shape, &noise(shape.iter().product(), 0.5)))
}

/// A plan without the bodies of its kernels.
fn outline(plan: &str) -> String {
    let is_step = |line: &&str| {
        let first = line.split_whitespace().next().unwrap_or_default();
        ["input", "reserve", "kernel", "attend", "blocks", "constant"].contains(&first)
    };
    let lines = plan.lines().filter(is_step);
    lines
        .map(|line| line.trim_end_matches(" {").to_owned() + "\n")
        .collect()
}

#[test]
fn a_linear_layer_is_one_packed_tile_with_its_epilogue() {
    let model = model(&[50, 96], |function, x| {
        let (matrix, bias) = (weight(function, &[40, 96]), weight(function, &[40]));
        let y = aten::linear(function, x, matrix, Some(bias));
        aten::relu(function, y)
    });
    let plan = text(&model, Emit::Plan, &options());
    assert_eq!(plan.matches("kernel").count(), 1, "{plan}");
    assert!(
        plan.contains("in tiles of") && !plan.contains("in slot"),
        "{plan}"
    );
    assert_snapshot("linear_loops", &text(&model, Emit::Loops, &options()));
    assert_snapshot("linear_plan", &plan);
}

#[test]
fn a_convolution_takes_winograds_method_unless_that_is_forbidden() {
    let model = model(&[1, 64, 56, 56], |function, x| {
        let (filters, padding) = (weight(function, &[64, 64, 3, 3]), function.ints(&[1, 1]));
        aten::conv2d(function, x, filters, None, None, Some(padding), None, None)
    });
    let plans = [true, false]
        .map(|allowed| outline(&text(&model, Emit::Plan, &options().winograd(allowed))));
    // A tile of 4×4 results has 36 planes of filters.
    assert_eq!(
        plans
            .each_ref()
            .map(|plan| plan.contains("float32[36, 4, 64, 16]")),
        [true, false]
    );
    assert_snapshot("winograd_plan", &plans[0]);
    assert_snapshot("direct_plan", &plans[1]);
}

#[test]
fn attention_stores_no_scores_and_stops_at_the_diagonal() {
    let model = model(&[2, 8192, 32], |function, x| {
        let is_causal = Some(function.bool(true));
        aten::scaled_dot_product_attention(function, x, x, x, None, None, is_causal, None, None)
    });
    let plan = text(&model, Emit::Plan, &options());
    assert!(
        plan.contains("until key i6 + 1") && !plan.contains("8192, 8192]"),
        "{plan}"
    );
    let plan = outline(&plan);
    assert_snapshot("attention_plan", &plan);
}

#[test]
fn control_flow_and_state_have_text_forms() {
    for name in ["cond", "while_loop", "mutation"] {
        let model = Model::load(fixture(&format!("{name}.pt2"))).unwrap();
        assert_snapshot(
            &format!("{name}_loops"),
            &text(&model, Emit::Loops, &options()),
        );
        assert_snapshot(
            &format!("{name}_plan"),
            &text(&model, Emit::Plan, &options()),
        );
    }
}

#[test]
fn the_command_prints_both_forms() {
    let scratch = Scratch::new();
    std::fs::copy(fixture("dynamic.pt2"), scratch.path("model.pt2")).unwrap();
    for kind in ["loops", "plan"] {
        let text = scratch.succeed(&format!("compile model.pt2 --emit {kind}"));
        assert!(
            text.starts_with(&format!("// opsmith {kind}, format 1\n")),
            "{text}"
        );
    }
    scratch.write(
        "linalg.mlir",
        "func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }",
    );
    let text = scratch.succeed("compile linalg.mlir --emit plan");
    assert!(
        text.contains("reserve t1: float32[2] as output 0"),
        "{text}"
    );
}
