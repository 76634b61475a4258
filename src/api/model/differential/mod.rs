//! On random programs, the tuned pipeline, the reference pipeline and the interpreter must agree.
//!
//! `SEEDS=100..2000 cargo test --lib differential` tries more of them.

mod data;
mod programs;
mod tolerance;

use std::ops::Range;
use std::panic::catch_unwind;

use opsmith_runtime::abi::Image;
use opsmith_runtime::{Result, Tensor};

use self::tolerance::values;
use super::Model;
use super::lowering::{self, Lowered};
use super::options::{Device, Options, Pipeline};
use crate::back::mlir;
use crate::back::schedule::{Settings, schedule};
use crate::back::targets::Target;
use crate::back::threads::on_large_stack;
use crate::loops::Graph;
use crate::loops::interpret::interpret;

/// Each vector width that this machine can run has its own tiles and tails.
fn targets() -> Vec<Target> {
    let mut targets = vec![Target::host()];
    #[cfg(target_arch = "x86_64")]
    for (cpu, runs) in [
        ("x86-64-v3", is_x86_feature_detected!("avx512f")),
        ("x86-64-v2", is_x86_feature_detected!("avx2")),
    ] {
        targets.extend(runs.then(|| Target::new(None, Some(cpu)).unwrap()));
    }
    targets
}

/// Below this, f32 has too few digits for an error to be relative.
const UNDERFLOW: f64 = 1e-36;

fn assert_close(found: &[Tensor], expected: &[Tensor], tolerances: &[Vec<f64>], what: &str) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{what}");
    for (output, (found, expected)) in found.iter().zip(expected).enumerate() {
        // An f64 does not hold every integer.
        assert!(
            found.dtype().is_float() || found == expected,
            "{what}: output {output} differs"
        );
        let pairs = values(found).into_iter().zip(values(expected));
        for (position, (a, b)) in pairs.enumerate() {
            let tolerance = tolerances.get(output).map_or(0.0, |all| all[position]);
            let is_same = a == b || (a.is_nan() && b.is_nan());
            assert!(
                is_same || tolerance.is_infinite() || (a - b).abs() <= tolerance + UNDERFLOW,
                "{what}: element {position} of output {output} is {a}, not {b} ± {tolerance:e}"
            );
        }
    }
}

fn compare(program: &programs::Program, target: Target, is_large: bool) -> Result<()> {
    let model = Model::parse(&program.text, "random.mlir")?;
    let (_, lowered) = model.lower(&Options::new(), "the test")?;
    let Lowered::Loops(graph) = &lowered else {
        unreachable!("the text is in the torch dialect");
    };
    let compile = |graph: &Graph, options: Options| {
        let code = lowering::program(
            vec![("forward", Lowered::Loops(graph.clone()))],
            &options,
            None,
        )?;
        mlir::generate(code, &options.target, &options.progress)
    };
    let run = |image: &Image, threads: usize, last: Option<Tensor>| -> Result<Vec<Tensor>> {
        let mut inputs: Vec<Tensor> = program.inputs.iter().cloned().chain(last).collect();
        mlir::link(image.clone(), threads)?.run(&mut inputs)
    };
    let mut tolerances = Vec::new();
    if !program.data.is_whole() {
        let twin = compile(&tolerance::twin(graph), Options::new())?;
        tolerances = tolerance::measure(|trial| run(&twin, 1, Some(trial)))?;
    }
    let reference = compile(graph, Options::new().pipeline(Pipeline::Reference))?;
    let reference = run(&reference, 1, None)?;
    // Without optimisation the interpreter would take minutes.
    if !is_large {
        let interpreted = interpret(graph, &program.inputs)?;
        assert_close(&reference, &interpreted, &tolerances, "reference");
    }
    let tuned = compile(graph, Options::new().target(target))?;
    let alone = run(&tuned, 1, None)?;
    assert_close(&alone, &reference, &tolerances, "tuned");
    for threads in [2, 5] {
        assert_close(&run(&tuned, threads, None)?, &alone, &[], "on threads");
    }
    let on_gpu = model.compile(&Options::new().device(Device::Vulkan))?;
    assert_close(
        &on_gpu.run(&mut program.inputs.clone())?,
        &reference,
        &tolerances,
        "Vulkan",
    );
    Ok(())
}

fn check(seeds: Range<u64>, is_large: bool) {
    let chosen = std::env::var("SEEDS").map(|text| {
        let (first, end) = text.split_once("..").expect("SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let targets = targets();
    let fails = |&seed: &u64| {
        let program = programs::program(seed, is_large);
        let target = targets[seed as usize % targets.len()].clone();
        let outcome =
            catch_unwind(|| on_large_stack(|| compare(&program, target, is_large)).unwrap());
        if outcome.is_err() {
            let lines: Vec<_> = program
                .text
                .lines()
                .map(|line| format!("{line:.400}"))
                .collect();
            eprintln!("seed {seed}:\n{}", lines.join("\n"));
        }
        outcome.is_err()
    };
    let failed: Vec<_> = chosen.unwrap_or(seeds).filter(fails).collect();
    assert!(failed.is_empty(), "the seeds {failed:?} failed");
}

#[test]
fn small_programs_agree() {
    check(0..44, false);
}

#[test]
fn large_programs_agree() {
    check(0..33, true);
}

/// LLVM splits vectors that are too wide for this machine, so the shapes of any CPU's tiles can run.
#[test]
fn attention_and_single_rows_agree_for_other_vectors_and_registers() {
    let weight: Vec<_> = (0..40 * 900)
        .map(|at| format!("{}.0", at % 7 - 3))
        .collect();
    let rows: Vec<_> = weight
        .chunks(40)
        .map(|row| format!("[{}]", row.join(",")))
        .collect();
    let text = format!(
        "func.func @f(%q: QUERY, %k: KEY) -> RESULT {{
           %none = torch.constant.none
           %zero = torch.constant.float 0.0
           %true = torch.constant.bool true
           %w = torch.vtensor.literal(dense<[{}]> : tensor<900x40xf32>) : WEIGHT
           %y = torch.aten.scaled_dot_product_attention %q, %k, %k, %none, %zero, %true, %none, %true
             : QUERY, KEY, KEY, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> QUERY
           %z = torch.aten.linear %y, %w, %none : QUERY, WEIGHT, !torch.none -> RESULT
           return %z : RESULT
         }}",
        rows.join(",")
    );
    let shapes = [
        ("QUERY", "1,?,40"),
        ("KEY", "1,?,40"),
        ("WEIGHT", "900,40"),
        ("RESULT", "1,?,900"),
    ];
    let text = shapes.iter().fold(text, |text, (name, sizes)| {
        text.replace(name, &format!("!torch.vtensor<[{sizes}],f32>"))
    });
    let wave = |shape: [usize; 3]| {
        let values = (0..shape.iter().product()).map(|at: usize| (at as f32 * 0.37).sin());
        Tensor::from_slice(&shape, &values.collect::<Vec<_>>())
    };
    let compare = || {
        let (model, options) = (Model::parse(&text, "model")?, Options::new());
        let reference = model.compile(&Options::new().pipeline(Pipeline::Reference))?;
        let graph = model.lower(&options, "the test")?.1.interface().clone();
        for vector_bytes in [16, 64] {
            let settings = Settings {
                vector_bytes,
                vector_registers: 32,
                dot: None,
                ..options.settings()
            };
            let (mut code, plan) = (mlir::Program::default(), schedule(graph.clone(), settings)?);
            mlir::tuned::add(&mut code, "forward", graph.clone(), plan, settings);
            let tuned = mlir::link(mlir::generate(code, &options.target, &options.progress)?, 2)?;
            for queries in [1, 7, 301] {
                let mut inputs = [wave([1, queries, 40])?, wave([1, 333, 40])?];
                let (found, expected) = (tuned.run(&mut inputs)?, reference.run(&mut inputs)?);
                assert_close(&found, &expected, &[vec![1e-4; queries * 900]], "tuned");
            }
        }
        Ok(())
    };
    on_large_stack(compare).unwrap();
}
