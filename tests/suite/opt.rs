//! `opsmith opt` as a command, and the parser and passes on large, deep and damaged text.

use std::io::Write;
use std::process::Stdio;

use opsmith::{Model, Opt, Options, Pipeline};

use crate::common::{Scratch, floats, opsmith};
use crate::passes::run;

const NEGATE: &str = "func.func @f(%x: !torch.int) -> !torch.int {
  %a = torch.aten.neg.int %x : !torch.int -> !torch.int
  %b = torch.aten.neg.int %x : !torch.int -> !torch.int
  return %b : !torch.int
}
";

fn apply(pipeline: &str, text: &str) -> Result<String, String> {
    run(
        Opt::default().add_pipeline(pipeline).unwrap(),
        text,
        "test.mlir",
    )
}

#[track_caller]
fn assert_refused(pipeline: &str, text: &str, cause: &str) {
    let error = apply(pipeline, text).unwrap_err();
    assert!(error.lines().next().unwrap().contains(cause), "{error}");
}

#[test]
fn passes_run_in_the_order_given_on_standard_input() {
    let mut command = opsmith();
    command.args([
        "opt",
        "--dce",
        "--pass-pipeline=builtin.module(func.func(cse),inline)",
        "--dce",
    ]);
    command
        .arg("--mlir-print-ir-after-all")
        .stdin(Stdio::piped());
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(NEGATE.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();

    let log = String::from_utf8(output.stderr).unwrap();
    let names: Vec<_> = log
        .split("IR Dump After ")
        .skip(1)
        .filter_map(|rest| rest.split(' ').next())
        .collect();
    assert_eq!(names, ["dce", "cse", "inline", "dce"]);
    assert_eq!(
        String::from_utf8(output.stdout)
            .unwrap()
            .matches("neg.int")
            .count(),
        1
    );
}

#[test]
fn a_failure_leaves_no_file_and_a_bad_flag_is_a_usage_error() {
    let scratch = Scratch::new();
    scratch.write(
        "in.mlir",
        format!("{NEGATE}// -----\nfunc.func @g() {{\n  call @g() : () -> ()\n  return\n}}\n"),
    );
    scratch.refuse(
        "opt in.mlir --split-input-file --inline -o out.mlir",
        "in.mlir:8:3: func.call: @g is recursive",
    );
    assert!(!scratch.path("out.mlir").exists());
    let log = scratch
        .run("opt in.mlir --inline --mlir-print-ir-after-failure")
        .stderr;
    assert!(log.starts_with(b"// -----// IR Dump After inline Failed"));
    for flag in [
        "--no-such-pass",
        "--pass-pipeline=cse,dec",
        "--cse=legal-ops=aten.sofmax",
    ] {
        assert_eq!(
            scratch.run(&format!("opt in.mlir {flag}")).status.code(),
            Some(2),
            "{flag}"
        );
    }
}

#[test]
fn lowers_to_linalg_and_on_to_llvm() {
    let text = "func.func @act(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
      %y = torch.aten.relu %x : !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
      return %y : !torch.vtensor<[?],f32>
    }";
    let linalg = apply("convert-torch-to-linalg", text).unwrap();
    assert!(
        linalg.contains("@act(") && linalg.contains("linalg.generic") && !linalg.contains("torch")
    );
    let llvm = apply("linalg-to-llvm", &linalg).unwrap();
    assert!(llvm.contains("llvm.func") && !llvm.contains("linalg."));
    assert_refused(
        "linalg-to-llvm",
        text,
        "needs --convert-torch-to-linalg first",
    );
}

#[test]
fn an_error_shows_its_line_whatever_the_line_endings() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(apply("", &windows(NEGATE)), apply("", NEGATE));
    let expected = "test.mlir:4:10: `%c` is not defined here\n  return %c : !torch.int\n         ^";
    assert_eq!(
        apply("", &windows(&NEGATE.replace("return %b", "return %c"))).unwrap_err(),
        expected
    );
}

#[test]
fn nesting_and_aliases_are_bounded() {
    for (start, repeated) in [
        ("func.func private @f(!torch.", "list<"),
        ("func.func private @f(!torch.int, ", "("),
        ("func.func private @f(!torch.int, ", "tensor<"),
        ("module attributes {t = !torch.int, a = ", "["),
        ("module attributes {t = !torch.int, a = ", "{a = "),
        (
            "%c = torch.constant.bool true\n",
            "torch.prim.If %c -> () {\n",
        ),
    ] {
        assert_refused(
            "",
            &format!("{start}{}", repeated.repeat(10_000)),
            "levels deep",
        );
    }
    let doubling: String = (1..30)
        .map(|n| format!("#a{n} = [#a{0}, #a{0}]\n", n - 1))
        .collect();
    let padding = "x".repeat(1000);
    assert_refused(
        "",
        &format!("#a0 = [\"{padding}\", !torch.int]\n{doubling}"),
        "aliases expand to too much",
    );
}

/// Functions of which each calls the one before it `calls` times.
fn call_chain(length: usize, calls: usize) -> String {
    let mut text =
        "func.func private @f0(%v0: !torch.int) -> !torch.int { return %v0 : !torch.int }\n"
            .to_owned();
    for n in 1..=length {
        let private = if n < length { "private" } else { "" };
        text += &format!("func.func {private} @f{n}(%x: !torch.int) -> !torch.int {{\n");
        text += "%v0 = torch.aten.neg.int %x : !torch.int -> !torch.int\n";
        for call in 0..calls {
            text += &format!(
                "%v{} = call @f{}(%v{call}) : (!torch.int) -> !torch.int\n",
                call + 1,
                n - 1
            );
        }
        text += &format!("return %v{calls} : !torch.int\n}}\n");
    }
    text
}

#[test]
fn a_long_chain_of_calls_inlines_and_an_exponential_one_is_refused() {
    let flat = apply("torch-flatten-object-graph,cse,dce", &call_chain(5000, 1)).unwrap();
    assert_eq!(
        (
            flat.matches("neg.int").count(),
            flat.matches("call").count()
        ),
        (5000, 0)
    );
    assert_refused("inline", &call_chain(60, 2), "inlining would add over");
}

/// Cutting a stretch out of valid text gives an error or a module, and never a panic.
#[test]
fn damaged_text_does_not_panic() {
    let files = [
        include_str!("../passes/syntax.mlir"),
        include_str!("../passes/locations.mlir"),
        include_str!("../passes/globalize.mlir"),
        include_str!("../passes/inline_slots.mlir"),
    ];
    let mut generic = Opt::default();
    generic.print_generic = true;
    let cases = files.iter().flat_map(|file| file.split("// -----"));
    let cases = cases.flat_map(|case| [case.to_owned(), run(&generic, case, "case").unwrap()]);
    let mut state = 1_usize;
    let mut below = |limit: usize| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 33) % limit
    };
    let rounds = std::env::var("DAMAGE_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap());
    for case in cases.filter(|case| !case.contains("onnx.")) {
        for _ in 0..rounds {
            let start = case.floor_char_boundary(below(case.len()));
            let reach = [2, 8, 80][below(3)];
            let end = case.ceil_char_boundary(start + 1 + below(reach));
            // The alias keeps text that lost its last torch type from going to MLIR proper.
            let damaged = format!("{}{}\n!t = !torch.int", &case[..start], &case[end..]);
            if let Ok(printed) = apply("torch-flatten-object-graph,cse,dce", &damaged) {
                assert!(apply("", &printed).is_ok(), "{damaged}");
            }
        }
    }
}

/// `self.calls += 1; self.total = self.total + x; self.peak.add_(x, alpha=self.calls)`, returning the old total and `peak`.
const COUNTER: &str = r#"
torch.class_type @Counter {
  torch.attr private "calls" : !torch.int
  torch.attr private "total" : !torch.tensor
  torch.attr private "peak" : !torch.tensor
  torch.method "forward", @step
}
!self = !torch.nn.Module<"Counter">
!t = !torch.tensor
func.func private @step(%self: !self, %x: !t {torch.type_bound = !torch.vtensor<[2],f32>}) -> !torch.tuple<tensor, tensor> {
  %one = torch.constant.int 1
  %calls = torch.prim.GetAttr %self["calls"] : !self -> !torch.int
  %more = torch.aten.add.int %calls, %one : !torch.int, !torch.int -> !torch.int
  torch.prim.SetAttr %self["calls"] = %more : !self, !torch.int
  %old = torch.prim.GetAttr %self["total"] : !self -> !t
  %new = torch.aten.add.Tensor %old, %x, %one : !t, !t, !torch.int -> !t
  torch.prim.SetAttr %self["total"] = %new : !self, !t
  %peak = torch.prim.GetAttr %self["peak"] : !self -> !t
  %grown = torch.aten.add_.Tensor %peak, %x, %more : !t, !t, !torch.int -> !t
  %both = torch.prim.TupleConstruct %old, %peak : !t, !t -> !torch.tuple<tensor, tensor>
  return %both : !torch.tuple<tensor, tensor>
}
%zero = torch.constant.int 0
%total = torch.tensor.literal(dense<0.0> : tensor<2xf32>) : !t
%peak = torch.tensor.literal(dense<100.0> : tensor<2xf32>) : !t
%counter = torch.nn_module {
  torch.slot "calls", %zero : !torch.int
  torch.slot "total", %total : !t
  torch.slot "peak", %peak : !t
} : !self
"#;

#[test]
fn what_a_method_writes_lasts_until_the_next_call() {
    let model = Model::parse(COUNTER, "counter.mlir")
        .unwrap()
        .compile(&Options::new().pipeline(Pipeline::Reference))
        .unwrap();
    for (old, peak) in [
        ([0., 0.], [101., 102.]),
        ([1., 2.], [103., 106.]),
        ([2., 4.], [106., 112.]),
    ] {
        let outputs = model.run(&mut [floats(&[2], &[1., 2.])]).unwrap();
        let values: Vec<_> = outputs
            .iter()
            .map(|output| output.values::<f32>().unwrap())
            .collect();
        assert_eq!(values, [old, peak]);
    }
}
