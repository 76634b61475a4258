//! Compiled loop graphs against the interpreter, and the rules of a call.

mod dots;
mod operations;
mod written;

use std::thread;

use opsmith_runtime::{DType, Model, Result, Tensor};

use super::instance::Instance;
use super::program::{Body, DECLARATIONS, Lowering, Unit};
use super::scalar::{Code, Loader, Style, Type, Value};
use super::*;
use crate::back::llvm::{Effort, Machine};
use crate::back::targets::Target;
use crate::back::threads::on_large_stack;
use crate::loops::interpret::interpret;
use crate::loops::vocabulary::{self as record, Broadcasting};
use crate::loops::{BinaryOp, Dims, Element, Graph, Load, Number, Predicate, SymInt, UnaryOp};

fn graph(build: impl FnOnce()) -> Graph {
    let recorded = record::record(Broadcasting::Static, || {
        build();
        Ok(())
    });
    recorded.unwrap().0
}

fn compile(program: Program, target: &Target, threads: usize) -> Model {
    on_large_stack(|| link(generate(program, target, &Default::default())?, threads)).unwrap()
}

fn reference_for(graph: &Graph, target: &Target) -> Model {
    let mut program = Program::default();
    reference::add(&mut program, "forward", graph.clone()).unwrap();
    compile(program, target, 1)
}

fn reference(graph: &Graph) -> Model {
    reference_for(graph, &Target::host())
}

fn run(model: &Model, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    model.run(&mut inputs.to_vec())
}

fn tensor(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Tensor {
    let mut tensor = Tensor::zeros(dtype, shape).unwrap();
    for (position, value) in values.into_iter().take(shape.iter().product()).enumerate() {
        let number = Number::from_float(DType::F64, value).cast(DType::F64, dtype);
        number.write(dtype, tensor.bytes_mut(), position);
    }
    tensor
}

fn ramp(shape: &[usize]) -> Tensor {
    tensor(
        DType::F32,
        shape,
        (0..).map(|n| f64::from(n * 7 % 11) - 4.0),
    )
}

fn integers(values: &[i64]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

/// Floats may differ by a few units in the last place; all else must be equal.
#[track_caller]
fn assert_close(found: &[Tensor], expected: &[Tensor], describe: impl Fn(usize) -> String) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"));
    for (output, (found, expected)) in found.iter().zip(expected).enumerate() {
        let dtype = found.dtype();
        let tolerance = if dtype == DType::F64 { 1e-14 } else { 1e-6 };
        for position in 0..found.bytes().len() / dtype.size() {
            let [a, b] =
                [found, expected].map(|t| Number::read(dtype, t.bytes(), position).unwrap());
            let (x, y) = (a.float(), b.float());
            let is_near = x == y || (x.is_nan() && y.is_nan()) || (x / y - 1.0).abs() <= tolerance;
            assert!(
                a == b || (dtype.is_float() && is_near),
                "{} at {position}: {:?}, expected {:?}",
                describe(output),
                Element::constant(dtype, a),
                Element::constant(dtype, b),
            );
        }
    }
}

/// On each set of inputs, the pipeline gives the interpreter's outputs or its error.
#[track_caller]
fn assert_agrees(graph: &Graph, calls: &[&[Tensor]]) {
    let model = reference(graph);
    for inputs in calls {
        match (run(&model, inputs), interpret(graph, inputs)) {
            (Ok(found), Ok(expected)) => assert_close(&found, &expected, |n| format!("output {n}")),
            (found, expected) => assert_eq!(
                found.map_err(|it| it.to_string()),
                expected.map_err(|it| it.to_string())
            ),
        }
    }
    let text = text(
        graph.clone(),
        "forward",
        Dialect::Linalg,
        TextOptions::default(),
    );
    Instance::new().parse(&text.unwrap().text).unwrap();
}

fn kernels(interface: &Graph, texts: impl IntoIterator<Item = String>) -> Program {
    let unit = |text: String| Unit {
        text: text + DECLARATIONS,
        lowering: Lowering::Pointers,
        effort: Effort::Scheduled,
    };
    let mut program = Program::default();
    program.units.extend(texts.into_iter().map(unit));
    program.bodies.push(Body {
        slots: 1,
        ..Body::new("forward", interface.clone())
    });
    (program.needs.threads, program.needs.halves) = (true, true);
    program
}

#[test]
fn every_kind_of_node_runs_at_dynamic_sizes() {
    let graph = graph(|| {
        let rows = SymInt::symbol("rows", 0, 100);
        let x = record::input("x", DType::F32, [rows, 3.into()]);
        let weight = record::constant(ramp(&[3, 5]));
        let product = |i: Dims, k: Dims| x.at([i[0], k[0]]) * weight.at([k[0], i[1]]);
        record::output(record::reduce(
            BinaryOp::Add,
            [rows, 5.into()],
            [3],
            product,
        ));
        let window = |i: Dims, k: Dims| x.at_or([i[0] + k[0] - 1, i[1]], -9.0);
        record::output(record::reduce(BinaryOp::Max, x.shape(), [3], window));
        let zero = [Element::zero(DType::F32)];
        record::output(record::scan_along(x.shape(), 0, zero, |i, [sum]| [sum + x.at(i)])[0]);
        record::output(record::concat(&[x, x.map(|value| -value)], 1));
        record::output(x.reshaped([3.into(), rows]));
        record::output(record::map(x.shape(), |i| {
            Element::from((i[0] - 2) / 3 + (i[1] - 5) % 4)
        }));
        record::output(
            record::full([3], 0.0, DType::F32).scatter(x.shape(), |i, old| {
                (x.at(i).greater(0), [i[1]].into(), old + x.at(i))
            }),
        );
        let mask = record::constant(tensor(DType::Bool, &[2, 3], [1.0, 0.0].into_iter().cycle()));
        [x, x, weight, mask].into_iter().for_each(record::output);
    });
    assert_agrees(
        &graph,
        &[&[ramp(&[4, 3])], &[ramp(&[0, 3])], &[ramp(&[1, 3])]],
    );
}

#[test]
fn a_long_sum_does_not_drift() {
    let graph = graph(|| {
        let x = record::input("x", DType::F32, [1]);
        record::output(record::reduce(BinaryOp::Add, [1], [3_000_000], |i, _| {
            x.at(i)
        }));
    });
    let total = run(&reference(&graph), &[tensor(DType::F32, &[1], [0.1])]).unwrap();
    assert_eq!(total[0].values::<f32>().unwrap(), [300_000.0]);
}

#[test]
fn checks_end_the_call_from_inside_branches_and_loops() {
    let graph = graph(|| {
        let x = record::input("x", DType::F32, [4]);
        let n = record::input("n", DType::I64, [3]);
        let pick = |from: record::Tensor, which: i64| {
            record::map([4], |i| {
                from.at([(n.at([which]) + i[0] % 2).checked(4)]) + 1.0
            })
        };
        record::require(n.at([0]).within(5), "the length is out of range");
        let length = record::extent(n.at([0]), 0, 4);
        record::output(record::map([length], |i| x.at(i)));
        let looped = record::repeat(length, &[x, x], |trip, carried| {
            let (a, b) = (carried[0], carried[1]);
            vec![
                b,
                record::branch(
                    trip.less(2),
                    || vec![pick(a, 1)],
                    || vec![pick(pick(b, 2), 1)],
                )[0],
            ]
        });
        looped.into_iter().for_each(record::output);
    });
    let calls = [
        [4, 2, 0],
        [0, 9, 9],
        [2, 1, 9],
        [3, 1, 9],
        [1, -1, 0],
        [5, 0, 0],
        [-1, 0, 0],
    ];
    let calls = calls.map(|n| [ramp(&[4]), integers(&n)]);
    assert_agrees(&graph, &calls.each_ref().map(|call| &call[..]));
}

#[test]
fn a_tensor_too_large_for_memory_is_refused() {
    let graph = graph(|| {
        let n = record::input("n", DType::I64, [1]);
        let size = record::extent(n.at([0]), 1, SymInt::MAX_SIZE);
        let cube = record::map([size; 3], |i| Element::from(i[0] + i[1] + i[2]));
        record::output(record::reduce(BinaryOp::Add, [1], [size], |_, k| {
            cube.at([k[0]; 3])
        }));
        record::output(cube);
    });
    let model = reference(&graph);
    // The first is beyond the address space, and the bytes of the second wrap around to zero.
    for size in [1 << 18, 1 << 32] {
        let error = run(&model, &[integers(&[size])]).unwrap_err().to_string();
        assert!(error.starts_with("cannot allocate"), "{error}");
    }
    assert_eq!(run(&model, &[integers(&[3])]).unwrap()[0], integers(&[9]));
}

#[test]
fn inputs_are_checked_by_the_compiled_code() {
    let model = reference(&graph(|| {
        let n = SymInt::symbol("n", 1, 4);
        record::output(record::input("x", DType::F32, [n * 2, 3.into()]));
        record::input("y", DType::F32, [n * 2, n + 1]);
    }));
    let error = |x: Tensor, y: &[usize]| run(&model, &[x, ramp(y)]).unwrap_err().to_string();
    assert!(run(&model, &[ramp(&[4, 3]), ramp(&[4, 3])]).is_ok());
    let cases = [
        (
            error(integers(&[1]), &[4, 3]),
            "input `x`: must be float32, but it is int64[1]",
        ),
        (
            error(ramp(&[4]), &[4, 3]),
            "input `x`: must have rank 2, but it is float32[4]",
        ),
        (
            error(ramp(&[4, 2]), &[4, 3]),
            "input `x`: dimension 1 must be 3, but",
        ),
        (
            error(ramp(&[10, 3]), &[10, 6]),
            "input `x`: dimension 0 must be between 2 and 8, but",
        ),
        (
            error(ramp(&[5, 3]), &[4, 3]),
            "input `x`: dimension 0 must have the form 2*n, but",
        ),
        (
            error(ramp(&[4, 3]), &[6, 3]),
            "input `y`: dimension 0 must equal dimension 0 of input `x`, \
             but it is float32[6, 3] and `x` is float32[4, 3]",
        ),
        (
            error(ramp(&[4, 3]), &[4, 4]),
            "input `y`: dimension 1 must be n + 1, where 2*n is",
        ),
    ];
    for (found, expected) in cases {
        assert!(found.starts_with(expected), "{found}");
    }
    let error = run(&model, &[]).unwrap_err().to_string();
    assert!(error.starts_with("the model takes 2 inputs"), "{error}");
}

#[test]
fn writes_reach_inputs_and_state_only_on_success() {
    let model = reference(&graph(|| {
        let x = record::input("x", DType::I64, [2]);
        let total = record::state("total", integers(&[10, 20]));
        record::require(x.at([0]).less(2), "too large");
        record::output(total);
        record::write_back(x, x.map(|value| value + 1));
        record::write_back(total, record::map([2], |i| total.at(i) + x.at(i)));
    }));
    let original = integers(&[0, 5]);
    let (mut inputs, mut outputs) = ([original.clone()], Vec::new());
    for (before, after) in [([10, 20], [1, 6]), ([10, 25], [2, 7])] {
        model
            .default_session()
            .run_into(&mut inputs, &mut outputs)
            .unwrap();
        assert_eq!(
            (&outputs[..], &inputs[0]),
            (&[integers(&before)][..], &integers(&after))
        );
    }
    assert_eq!(
        model
            .default_session()
            .run_into(&mut inputs, &mut outputs)
            .unwrap_err()
            .to_string(),
        "too large"
    );
    assert_eq!(
        (&inputs[0], &original),
        (&integers(&[2, 7]), &integers(&[0, 5]))
    );
    assert_eq!(
        run(&model, std::slice::from_ref(&original)).unwrap(),
        [integers(&[11, 31])]
    );
    model.default_session().reset().unwrap();
    assert_eq!(run(&model, &[original]).unwrap(), [integers(&[10, 20])]);
}

/// Adds 1 to each element of a copy of the input, in place and in parallel, 50 times over.
const INCREMENT: [&str; 2] = [
    "llvm.func @increment(%data: !llvm.ptr, %begin: i64, %end: i64, %thread: i64) {
  %one = arith.constant 1 : i64
  scf.for %i = %begin to %end step %one : i64 {
    %item = llvm.getelementptr %data[%i] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %old = llvm.load %item : !llvm.ptr -> i64
    %new = arith.addi %old, %one : i64
    llvm.store %new, %item : i64, !llvm.ptr
  }
  llvm.return
}",
    r#"llvm.func @increment(!llvm.ptr, i64, i64, i64)
func.func private @opsmith_body_0(%context: !llvm.ptr, %inputs: !llvm.ptr, %w: !llvm.ptr, %symbols: !llvm.ptr) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %eight = arith.constant 8 : i64
  %rounds = arith.constant 50 : i64
  %count = llvm.load %symbols : !llvm.ptr -> i64
  %bytes = arith.muli %count, %eight : i64
  %input = llvm.load %inputs : !llvm.ptr -> !llvm.ptr
  %work = func.call @opsmith_reserve(%context, %zero, %bytes) : (!llvm.ptr, i64, i64) -> !llvm.ptr
  "llvm.intr.memcpy"(%work, %input, %bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  %function = llvm.mlir.addressof @increment : !llvm.ptr
  scf.for %round = %zero to %rounds step %one : i64 {
    func.call @opsmith_parallel_for(%context, %function, %work, %count) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> ()
  }
  %output = func.call @opsmith_output(%context, %zero, %symbols) : (!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
  "llvm.intr.memcpy"(%output, %work, %bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  %success = arith.constant 0 : i32
  return %success : i32
}"#,
];

#[test]
fn the_pool_covers_each_item_once_for_concurrent_callers() {
    let graph = graph(|| {
        let count = SymInt::symbol("count", 0, SymInt::MAX_SIZE);
        record::output(record::input("x", DType::I64, [count]));
    });
    for threads in [1, 2, 5] {
        let model = compile(
            kernels(&graph, INCREMENT.map(String::from)),
            &Target::host(),
            threads,
        );
        let call = |outputs: &mut Vec<Tensor>, count: i64| {
            let values: Vec<_> = (0..count + 50).collect();
            model
                .default_session()
                .run_into(&mut [integers(&values[..count as usize])], outputs)
                .unwrap();
            assert_eq!(outputs[..], [integers(&values[50..])]);
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let mut outputs = Vec::new();
                    for count in [0, 1, 2, 7, 41, 300_000, 1000, 1000, 3] {
                        call(&mut outputs, count);
                    }
                });
            }
        });
        // Long enough for the workers to fall asleep.
        thread::sleep(std::time::Duration::from_millis(30));
        call(&mut Vec::new(), 10_000);
    }
}

#[test]
fn each_target_uses_its_widest_registers() {
    let cases = [
        ("x86_64", "icelake-server", 32, "zmm"),
        ("x86_64", "x86-64-v3", 16, "ymm"),
        ("aarch64", "neoverse-v2", 32, "fmla"),
    ];
    for (architecture, cpu, registers, mark) in cases {
        let target = Target::new(Some(&format!("{architecture}-linux-gnu")), Some(cpu)).unwrap();
        assert_eq!(target.vector_registers(), registers);
        let ty = format!("vector<{}xf32>", target.vector_bits() / 32);
        let program = kernels(
            &Graph::default(),
            [format!(
                "func.func @square(%p: !llvm.ptr) {{
  %x = llvm.load %p : !llvm.ptr -> {ty}
  %y = vector.fma %x, %x, %x : {ty}
  llvm.store %y, %p : {ty}, !llvm.ptr
  return
}}"
            )],
        );
        let instance = Instance::new();
        let module = compile::lower(&instance, &[&program.units[0]], &Default::default()).unwrap();
        let mut module = instance.translate(&module).unwrap();
        let machine = Machine::new(target.processor(), Effort::Scheduled).unwrap();
        machine.optimize(&mut module).unwrap();
        let assembly = machine.assembly(module).unwrap();
        assert!(assembly.contains(mark), "{assembly}");
    }
}
