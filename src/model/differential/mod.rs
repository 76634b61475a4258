//! On random programs, the tuned pipeline, the reference pipeline and the interpreter must agree.
//!
//! `SEEDS=100..2000 cargo test --lib differential` tries more of them.

mod programs;

use std::ops::Range;
use std::panic::catch_unwind;

use super::{Lowered, Model, Options, Pipeline};
use crate::loops::interpret::interpret;
use crate::mlir::{self, on_large_stack};
use crate::{Result, Target, Tensor};

/// Of the largest expected value, or of 1.
const TOLERANCE: f32 = 1e-4;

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

fn assert_close(found: &[Tensor], expected: &[Tensor], what: &str) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{what}");
    for (found, expected) in found.iter().zip(expected) {
        let [found, expected] = [found, expected].map(|tensor| tensor.values::<f32>().unwrap());
        let scale = expected.iter().fold(1.0, |most, x| x.abs().max(most));
        for (position, (a, b)) in found.iter().zip(expected).enumerate() {
            let is_close = (a - b).abs() <= TOLERANCE * scale;
            assert!(is_close, "{what}: element {position} is {a}, not {b}");
        }
    }
}

fn compare(program: &programs::Program, target: Target, is_large: bool) -> Result<()> {
    let lowered = Model::parse(&program.text, "random.mlir")?.lower(&Options::new())?;
    let Lowered::Loops(graph) = &lowered else {
        unreachable!("the text is in the torch dialect");
    };
    let run = |options: Options, counts: &[usize]| -> Result<Vec<Vec<Tensor>>> {
        let code = lowered.program(&options)?;
        let image = mlir::generate(graph, code, &options.target, &options.progress)?;
        let call = |&threads: &usize| {
            let mut outputs = Vec::new();
            mlir::link(image.clone(), threads)?.run(&mut program.inputs.clone(), &mut outputs)?;
            Ok(outputs)
        };
        counts.iter().map(call).collect()
    };
    let reference = run(Options::new().pipeline(Pipeline::Reference), &[1])?.remove(0);
    // Without optimisation the interpreter would take minutes.
    if !is_large {
        assert_close(&reference, &interpret(graph, &program.inputs)?, "reference");
    }
    let tuned = run(Options::new().target(target), &[1, 2, 5])?;
    assert_close(&tuned[0], &reference, "tuned");
    assert!(
        tuned.iter().all(|outputs| *outputs == tuned[0]),
        "the threads changed the result"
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
    check(0..40, false);
}

#[test]
fn large_programs_agree() {
    check(0..20, true);
}
