//! Running torch-dialect text: control flow, lists, declared types and unnamed sizes.

use opsmith::{Model, Options, Pipeline, Tensor};

use crate::common::floats;

/// A function of a tensor `%x` and a number `%n`. In `body`, `$T` is the type of `%x`.
fn program(body: &str) -> Model {
    let text = format!(
        "func.func @forward(%x: $T, %n: !torch.int) -> $T {{
          %int0 = torch.constant.int 0
          %int1 = torch.constant.int 1
          %int3 = torch.constant.int 3
          %true = torch.constant.bool true
          %none = torch.constant.none
          {body}
          return %result : $T
        }}"
    );
    Model::parse(&text.replace("$T", "!torch.vtensor<[?],f32>"), "test.mlir").unwrap()
}

/// Asserts what each pipeline gives for `x = [1, 2]` and each `n`: values, or a part of the error.
#[track_caller]
fn check(body: &str, calls: &[(i64, Result<&[f32], &str>)]) {
    for pipeline in [Pipeline::Reference, Pipeline::Tuned] {
        let compiled = program(body).compile(&Options::new().pipeline(pipeline).threads(1));
        for &(n, expected) in calls {
            let mut inputs = [
                floats(&[2], &[1.0, 2.0]),
                Tensor::from_slice(&[], &[n]).unwrap(),
            ];
            let found = compiled
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|compiled| compiled.run(&mut inputs));
            match (found, expected) {
                (Ok(found), Ok(expected)) => {
                    assert_eq!(found[0].values::<f32>().unwrap(), expected, "n = {n}")
                }
                (Err(error), Err(cause)) => assert!(error.to_string().contains(cause), "{error}"),
                (found, _) => panic!("n = {n}: {found:?}, expected {expected:?}"),
            }
        }
    }
}

#[test]
fn a_loop_carries_tensors_and_numbers_and_may_stop_early() {
    let body = "
      %result, %last = torch.prim.Loop %n, %true, init(%x, %int1) {
      ^bb0(%i: !torch.int, %y: $T, %step: !torch.int):
        %sum = torch.aten.add.Scalar %y, %step, %int1 : $T, !torch.int, !torch.int -> $T
        %next = torch.aten.mul.int %step, %int3 : !torch.int, !torch.int -> !torch.int
        %again = torch.aten.lt.int %i, %int3 : !torch.int, !torch.int -> !torch.bool
        torch.prim.Loop.condition %again, iter(%sum, %next : $T, !torch.int)
      } : (!torch.int, !torch.bool, $T, !torch.int) -> ($T, !torch.int)";
    check(
        body,
        &[
            (-1, Ok(&[1.0, 2.0])),
            (2, Ok(&[5.0, 6.0])),
            (100, Ok(&[41.0, 42.0])),
        ],
    );
}

const GROWING: &str = "
  %result = torch.prim.Loop COUNT, %true, init(%x) {
  ^bb0(%i: !torch.int, %y: $T):
    %list = torch.prim.ListConstruct %y, %x : ($T, $T) -> !torch.list<vtensor>
    %longer = torch.aten.cat %list, %int0 : !torch.list<vtensor>, !torch.int -> $T
    torch.prim.Loop.condition %true, iter(%longer : $T)
  } : (!torch.int, !torch.bool, $T) -> $T";

#[test]
fn a_carried_shape_may_change_only_in_a_loop_of_constant_count() {
    check(
        &GROWING.replace("COUNT", "%int3"),
        &[(0, Ok(&[1.0, 2.0].repeat(4)))],
    );
    check(
        &GROWING.replace("COUNT", "%n"),
        &[(0, Ok(&[1.0, 2.0])), (1, Err("carried tensor"))],
    );
}

const APPENDING: &str = "
  %list = torch.prim.ListConstruct %x : ($T) -> !torch.list<vtensor>
  torch.prim.Loop COUNT, %true, init() {
  ^bb0(%i: !torch.int):
    %scaled = torch.aten.mul.Scalar %x, %i : $T, !torch.int -> $T
    %same = torch.aten.append.t %list, %scaled : !torch.list<vtensor>, $T -> !torch.list<vtensor>
    torch.prim.Loop.condition %true, iter()
  } : (!torch.int, !torch.bool) -> ()
  %result = torch.aten.cat %list, %int0 : !torch.list<vtensor>, !torch.int -> $T";

#[test]
fn a_list_may_grow_only_in_a_loop_of_constant_count() {
    let expected = [1.0, 2.0, 0.0, 0.0, 1.0, 2.0, 2.0, 4.0];
    check(&APPENDING.replace("COUNT", "%int3"), &[(0, Ok(&expected))]);
    check(
        &APPENDING.replace("COUNT", "%n"),
        &[(2, Err("aten.append.t: it changes a value"))],
    );
}

#[test]
fn a_branch_that_raises_fails_the_call() {
    let body = r#"
      %message = torch.constant.str "n is negative"
      %bad = torch.aten.lt.int %n, %int0 : !torch.int, !torch.int -> !torch.bool
      %result = torch.prim.If %bad -> ($T) {
        torch.prim.RaiseException %message, %none : !torch.str, !torch.none
        %nothing = torch.prim.Uninitialized : $T
        torch.prim.If.yield %nothing : $T
      } else {
        %scaled = torch.aten.mul.Scalar %x, %n : $T, !torch.int -> $T
        torch.prim.If.yield %scaled : $T
      }"#;
    check(body, &[(3, Ok(&[3.0, 6.0])), (-1, Err("n is negative"))]);
}

#[test]
fn declared_types_are_checked() {
    let declared = |ty: &str| {
        format!(
            "%y = torch.aten.slice.Tensor %x, %int0, %int0, %n, %int1 : $T, !torch.int, !torch.int, !torch.int, !torch.int -> {ty}
             %result = torch.aten.neg %y : {ty} -> $T"
        )
    };
    check(
        &declared("!torch.vtensor<[1],f32>"),
        &[(1, Ok(&[-1.0])), (2, Err("must be 1"))],
    );
    for ty in ["!torch.vtensor<[?],f64>", "!torch.vtensor<[?,1],f32>"] {
        check(&declared(ty), &[(1, Err("but the model declares"))]);
    }
}

#[test]
fn unnamed_sizes_take_on_what_every_call_requires() {
    let text = "func.func @forward(%x: $T, %y: $T) -> ($T, !torch.vtensor<[],f32>) {
      %int0 = torch.constant.int 0
      %int1 = torch.constant.int 1
      %table = torch.vtensor.literal(dense<1.0> : tensor<8xf32>) : !torch.vtensor<[8],f32>
      %length = torch.aten.size.int %y, %int0 : $T, !torch.int -> !torch.int
      %part = torch.aten.slice.Tensor %table, %int0, %int0, %length, %int1 : !torch.vtensor<[8],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> $T
      %sum = torch.aten.add.Tensor %y, %part, %int1 : $T, $T, !torch.int -> $T
      %dot = torch.aten.dot %x, %sum : $T, $T -> !torch.vtensor<[],f32>
      return %sum, %dot : $T, !torch.vtensor<[],f32>
    }";
    let model = Model::parse(&text.replace("$T", "!torch.vtensor<[?],f32>"), "test.mlir").unwrap();
    let signature = model.check(&Options::new()).unwrap();
    let specs = signature.inputs.iter().chain(&signature.outputs);
    let signature: String = specs.map(|spec| format!("{spec}\n")).collect();
    assert_eq!(
        signature.matches("float32[input_0.shape[0]]").count(),
        3,
        "{signature}"
    );
}
