//! TOSA and linalg text against the interpreter. MLIR validates the TOSA strictly, and lowers it.

use super::operations::{AWKWARD, operations_graph};
use super::*;
use crate::loops::{Kind, Output};

const TOSA_PASSES: &str = "tosa-attach-target{specification_version=1.1.draft level=none \
    profiles=pro_int,pro_fp extensions=bf16,int16,int64,controlflow},\
    tosa-validate{strict-op-spec-alignment},\
    func.func(tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg),tosa-to-arith,tosa-to-tensor,\
    canonicalize";

fn written(graph: &Graph, dialect: Dialect) -> Result<String> {
    Ok(text(graph.clone(), "forward", dialect, TextOptions::default())?.text)
}

/// The model that MLIR makes of the text.
fn through(graph: &Graph, dialect: Dialect) -> Model {
    let (instance, mut program) = (Instance::new(), Program::default());
    let text = written(graph, dialect).unwrap();
    let mut module = instance.parse(&text).unwrap();
    if dialect == Dialect::Tosa {
        instance.run(&mut module, TOSA_PASSES).unwrap();
    }
    let lowered = Foreign::parse(&module.as_operation().to_string().into(), None, None).unwrap();
    lowered.add_to(&mut program, "forward");
    compile(program, &Target::host(), 1)
}

/// Both dialects give the interpreter's outputs, and a status that is 0 unless it fails.
#[track_caller]
fn assert_both_agree(graph: &Graph, calls: &[&[Tensor]]) {
    for dialect in [Dialect::Linalg, Dialect::Tosa] {
        let model = through(graph, dialect);
        for inputs in calls {
            let mut found = run(&model, inputs).unwrap();
            let status = found.split_off(graph.outputs.len()).pop();
            let status = status.map_or(0, |it| it.values::<i32>().unwrap()[0]);
            match interpret(graph, inputs) {
                Ok(expected) => {
                    assert_eq!(status, 0, "{dialect}");
                    assert_close(&found, &expected, |n| format!("{dialect} output {n}"));
                }
                Err(error) => {
                    let comment = format!("// {status}: {error}\n");
                    assert!(
                        written(graph, dialect).unwrap().contains(&comment),
                        "{dialect}: {comment}"
                    );
                }
            }
        }
    }
}

fn count(graph: &Graph, dialect: Dialect, op: &str) -> usize {
    written(graph, dialect).unwrap().matches(op).count()
}

/// Beyond these, PyTorch leaves a conversion undefined.
fn is_defined(element: Element, x: f64) -> bool {
    let is_rounding = matches!(element.kind(), Kind::Cast(_)) && element.dtype().is_integer();
    !is_rounding || element.dtype() == DType::I64 || x.abs() < 2f64.powi(31)
}

#[test]
fn tosa_computes_the_operations_that_it_has_no_op_for() {
    use DType::*;
    for dtype in [Bool, U8, I16, U32, I64, F32] {
        let (all, inputs, elements) = operations_graph(dtype);
        let mut graph = all.clone();
        // What is written back may be unsigned, unlike a result.
        let is_taken = |&output: &Output| {
            let mut alone = all.clone();
            alone.outputs = vec![Output {
                writes: Some(0),
                ..output
            }];
            written(&alone, Dialect::Tosa).is_ok()
        };
        let (kept, elements): (Vec<_>, Vec<_>) = all
            .outputs
            .iter()
            .zip(elements)
            .filter(|it| is_taken(it.0))
            .unzip();
        // It lacks f64, the four 8-bit floats, and for floats the remainder and u64.
        assert!(all.outputs.len() - kept.len() <= 7, "{dtype}: {elements:?}");
        graph.outputs = kept
            .iter()
            .map(|&it: &Output| Output {
                writes: Some(0),
                ..it
            })
            .collect();
        let as_bits = |it: &Tensor| {
            let dtype = match it.dtype() {
                U8 => I8,
                U32 => I32,
                other => other,
            };
            Tensor::from_bytes(dtype, it.shape(), it.bytes()).unwrap()
        };
        let found = run(
            &through(&graph, Dialect::Tosa),
            &inputs.each_ref().map(as_bits),
        )
        .unwrap();
        graph.outputs = kept;
        let expected = interpret(&graph, &inputs).unwrap();
        for ((found, expected), element) in found.iter().zip(&expected).zip(elements) {
            for position in 0..AWKWARD.len().pow(2) {
                let at = |dtype, it: &Tensor| Number::read(dtype, it.bytes(), position).unwrap();
                let [a, b] = [found, expected].map(|it| at(element.dtype(), it));
                let [x, y] = inputs
                    .each_ref()
                    .map(|it| at(dtype, it).cast(dtype, F64).float());
                let is_near = (a.float() / b.float() - 1.0).abs() < 1e-6
                    || a.float() == b.float()
                    || (a.float().is_nan() && b.float().is_nan());
                assert!(
                    a == b
                        || (element.dtype().is_float() && is_near)
                        || (dtype == F32 && !is_defined(element, x)),
                    "{element:?} of the {dtype}s {x} and {y}: {:?}, not {:?}",
                    Element::constant(element.dtype(), a),
                    Element::constant(element.dtype(), b),
                );
            }
        }
    }
}

#[test]
fn tosa_reaches_the_bits_of_a_float() {
    let powers = (-149..128).map(|power| 2f64.powi(power));
    let values = powers
        .flat_map(|it| [it, it * -1.75])
        .chain(AWKWARD)
        .chain([-0.0]);
    let values: Vec<_> = values.collect();
    let graph = graph(|| {
        let bits = record::input("x", DType::F32, [values.len()]).map(|it| it.bitcast(DType::I32));
        record::output(bits);
        record::output(bits.map(|it| it.bitcast(DType::F32)));
    });
    assert_both_agree(&graph, &[&[tensor(DType::F32, &[values.len()], values)]]);
}

#[test]
fn index_patterns_are_moves_and_not_gathers() {
    let graph = graph(|| {
        let x = record::input("x", DType::F32, [4, 6, 5]);
        let view = |shape: &[i64], index: fn(Dims) -> [SymInt; 3]| {
            record::output(record::map(shape, |i| x.at_or(index(i), 7.0)));
        };
        view(&[5, 1, 4, 6], |i| [i[2], i[3], i[0]]);
        view(&[2, 3], |i| [i[0] * 2 + 1, 2.into(), 4 - i[1] * 2]);
        view(&[3, 4, 2, 5], |i| [i[1], 0.into(), i[3]]);
        view(&[6, 9, 5], |i| [i[0] - 1, i[1] - 2, i[2]]);
        view(&[8, 18, 5], |i| [i[0] / 2, i[1] % 6, i[2]]);
        view(&[2, 3, 20], |i| [i[2] % 4, i[1] * 2 + i[0], i[2] / 4]);
        record::output(x.reshaped([15, 8]));
        let part = record::map([2, 3], |i| x.at([i[0], i[1], 0.into()]));
        record::output(x.overwritten(part, |i| [i[0] + 1, 5.into(), i[1]].into()));
    });
    assert_both_agree(&graph, &[&[ramp(&[4, 6, 5])]]);
    for dialect in [Dialect::Tosa, Dialect::StableHlo] {
        assert_eq!(
            count(&graph, dialect, "gather") + count(&graph, dialect, "scatter"),
            0
        );
    }
    // The one that is left reverses a row.
    assert_eq!(count(&graph, Dialect::Linalg, "linalg.generic"), 1);
}

#[test]
fn checks_give_a_status_from_branches_and_loops() {
    let graph = graph(|| {
        let x = record::input("x", DType::F32, [4, 3]);
        let picks = record::input("picks", DType::I64, [3]);
        let row = |at: SymInt| record::map([3], |i| x.at([picks.at([at]).checked(4), i[0]]));
        let sums = record::repeat(2, &[row(0.into())], |trip, carried| {
            let next = row(trip + 1);
            vec![record::map([3], |i| carried[0].at(i) + next.at(i))]
        });
        record::output(sums[0]);
        record::output(record::full([4], 1.0, DType::F32).scatter([3], |i, old| {
            let place = picks.at(i).checked(3);
            (
                x.at([0.into(), i[0]]).less(3),
                [place].into(),
                old * 2.0 + sums[0].at(i),
            )
        }));
    });
    let calls = [[2, 0, 2], [1 << 40, 0, 0], [0, 0, -1], [0, 3, 1]];
    let calls = calls.map(|picks| [ramp(&[4, 3]), integers(&picks)]);
    assert_both_agree(&graph, &calls.each_ref().map(|it| &it[..]));
}

#[test]
fn sizes_that_change_in_a_loop_are_static_in_tosa() {
    let graph = graph(|| {
        let x = record::input("x", DType::F32, [4]);
        let last = record::repeat(4, &[x], |trip, carried| {
            let rest = record::map([3 - trip], |i| carried[0].at([trip + i[0] + 1]) * 2.0);
            let sum = record::reduce(BinaryOp::Add, [1], [3 - trip], |_, k| rest.at(k));
            let next = record::map(rest.shape(), |i| rest.at(i) - sum.at([0]));
            vec![carried[0].overwritten(next, |i| [trip + i[0] + 1].into())]
        });
        record::output(last[0]);
    });
    assert_eq!(count(&graph, Dialect::Tosa, "?"), 0);
    assert_both_agree(&graph, &[&[ramp(&[4])]]);
}

#[test]
fn a_sum_of_very_many_terms_takes_a_loop() {
    let graph = graph(|| {
        let x = record::input("x", DType::F32, [200, 120]);
        let distance = |i: Dims, k: Dims| (x.at([i[0], k[0]]) - x.at([i[1], k[0]])).abs();
        record::output(record::reduce(BinaryOp::Add, [200, 200], [120], distance));
    });
    assert_eq!(count(&graph, Dialect::Tosa, "200x200x120"), 0);
    assert_both_agree(&graph, &[&[ramp(&[200, 120])]]);
}
