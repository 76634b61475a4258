//! Quantised products on every row of the table of dot products, against the interpreter.
//!
//! A row that this CPU lacks runs its own tile, with the instruction spelled out as its manual
//! defines it. The real instruction is only compiled.

use std::fmt::Write;

use opsmith_runtime::DType::{BF16, F8E4M3FN, F16, F32, I8, I32, U8};

use super::*;
use crate::back::schedule::{self, Settings};
use crate::back::targets::dots::{DOTS, Dot};
use crate::loops::vocabulary::Tensor as Traced;

/// The scales are powers of two and the sums small, so that every order of summing is exact.
#[derive(Clone, Copy, Debug)]
struct Operand {
    dtype: DType,
    /// The least code, and how many there are.
    codes: (i64, i64),
    /// `None` gives each row its own.
    zero: Option<i64>,
}

const fn operand(dtype: DType, least: i64, count: i64, zero: Option<i64>) -> Operand {
    Operand {
        dtype,
        codes: (least, count),
        zero,
    }
}

const BYTES: Operand = operand(U8, 0, 256, Some(131));
const SIGNED: Operand = operand(I8, -128, 256, Some(0));
const UNEVEN: Operand = operand(U8, 0, 256, None);
const NIBBLES: Operand = operand(U8, 0, 16, None);
const SIGNED_NIBBLES: Operand = operand(I8, -8, 16, Some(0));
/// Two of its products with those of `LEAST` pass 16 bits.
const GREATEST: Operand = operand(U8, 250, 6, Some(0));
const LEAST: Operand = operand(I8, -128, 3, Some(0));

impl Operand {
    fn data(self, shape: &[usize]) -> Tensor {
        let (least, count) = self.codes;
        let mixed = (1..).map(|n: u64| (n * n).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40);
        tensor(
            self.dtype,
            shape,
            mixed.map(|it| (least + it as i64 % count) as f64),
        )
    }

    /// What `codes` stand for, with a zero point and a scale at the `place` of each index.
    fn real(
        self,
        codes: Traced,
        dtype: DType,
        grid: [usize; 2],
        place: impl Fn(Dims) -> Dims,
    ) -> Traced {
        let zeros = record::constant(self.data(&grid));
        let scales = record::constant(tensor(F32, &grid, [0.5, 1.0, 2.0].into_iter().cycle()));
        record::map(codes.shape(), |index| {
            let zero = self.zero.map_or(zeros.at(place(index)).to(I32), |it| {
                Element::from(it).to(I32)
            });
            let centred = codes.at(index).to(I32) - zero;
            match dtype {
                I32 => centred,
                _ => centred.to(F32) * scales.at(place(index)),
            }
        })
    }
}

struct Case {
    name: String,
    graph: Graph,
    inputs: Vec<Tensor>,
    is_integer: bool,
}

/// `rows × depth` by `columns × depth`, with a scale for each of the `blocks` of either.
fn product(
    pair: [Operand; 2],
    [rows, depth, columns]: [usize; 3],
    dtype: DType,
    blocks: [usize; 2],
    is_weight: bool,
) -> Case {
    let mut inputs = vec![
        pair[0].data(&[rows, depth]),
        pair[1].data(&[columns, depth]),
    ];
    let graph = graph(|| {
        let [left, right] = [0, 1].map(|side| {
            let (shape, size) = (inputs[side].shape(), blocks[side]);
            let codes = match side == 1 && is_weight {
                true => record::constant(inputs[1].clone()),
                false => record::input(["a", "b"][side], pair[side].dtype, shape),
            };
            if pair[side].dtype.is_float() {
                return codes.to(F32);
            }
            pair[side].real(codes, dtype, [shape[0], depth.div_ceil(size)], |i| {
                [i[0], i[1] / size].into()
            })
        });
        let term = |i: Dims, k: Dims| left.at([i[0], k[0]]) * right.at([i[1], k[0]]);
        record::output(record::reduce(
            BinaryOp::Add,
            [rows, columns],
            [depth],
            term,
        ));
    });
    inputs.truncate(if is_weight { 1 } else { 2 });
    Case {
        name: format!("{pair:?} {rows}×{depth}×{columns} in {dtype}, blocks {blocks:?}"),
        graph,
        inputs,
        is_integer: !pair.iter().any(|it| it.dtype.is_float()),
    }
}

/// A padded 3×3 convolution.
fn convolution([side, channels, filters, groups]: [usize; 4]) -> Case {
    let (each, image) = (channels / groups, [channels, side, side]);
    let graph = graph(|| {
        let x = BYTES.real(record::input("x", U8, image), I32, [1, 1], |_| {
            [0, 0].into()
        });
        let padded = record::map([channels, side + 2, side + 2], |i| {
            x.at_or([i[0], i[1] - 1, i[2] - 1], 0)
        });
        let w = record::constant(SIGNED.data(&[groups, filters, each, 3, 3]));
        let w = SIGNED.real(w, I32, [1, 1], |_| [0, 0].into());
        let term = |i: Dims, k: Dims| {
            padded.at([i[0] * each + k[0], i[2] + k[1], i[3] + k[2]]) * w.at(i.head(2).then(k))
        };
        record::output(record::reduce(
            BinaryOp::Add,
            [groups, filters, side, side],
            [each, 3, 3],
            term,
        ));
    });
    Case {
        name: format!("convolution {side} {channels} {filters} {groups}"),
        graph,
        inputs: vec![BYTES.data(&image)],
        is_integer: filters > 1,
    }
}

fn cases() -> Vec<Case> {
    let (small, floats) = (operand(I8, -20, 40, None), |dtype| {
        operand(dtype, -8, 16, Some(0))
    });
    vec![
        product([GREATEST, LEAST], [7, 64, 20], I32, [64; 2], true),
        product([UNEVEN, UNEVEN], [13, 37, 19], I32, [37; 2], true),
        product([SIGNED, UNEVEN], [9, 26, 9], I32, [26; 2], false),
        product([BYTES, SIGNED_NIBBLES], [1, 48, 70], F32, [48; 2], true),
        product([SIGNED, NIBBLES], [7, 96, 21], F32, [32, 32], true),
        product([small, SIGNED_NIBBLES], [1, 128, 40], F32, [128, 64], true),
        product([small, UNEVEN], [5, 48, 24], F32, [16, 16], true),
        product([floats(F32), NIBBLES], [7, 40, 33], F32, [40, 16], true),
        product([floats(F32), floats(F16)], [3, 24, 50], F32, [24; 2], true),
        product([floats(F32), floats(BF16)], [1, 24, 50], F32, [24; 2], true),
        product(
            [floats(F32), floats(F8E4M3FN)],
            [3, 24, 50],
            F32,
            [24; 2],
            true,
        ),
        convolution([5, 3, 10, 1]),
        convolution([4, 10, 6, 2]),
        convolution([4, 6, 1, 6]),
        convolution([7, 32, 32, 1]),
    ]
}

/// The lanes and the bits of a type such as `vector<16xi32>`.
fn layout(ty: &str) -> (usize, u32) {
    let (lanes, bits) = ty["vector<".len()..ty.len() - 1].split_once("xi").unwrap();
    (lanes.parse().unwrap(), bits.parse().unwrap())
}

/// The lines that define `result` as the intrinsic `name` would.
fn spelled_out(result: &str, name: &str, operands: &[&str], types: &[&str], ty: &str) -> String {
    let ((count, bits), first) = (layout(ty), operands.len() - 2);
    let (lanes, own) = (layout(types[first]).0, format!("%dot{}", &result[1..]));
    let (wide, sums) = (
        format!("vector<{lanes}xi32>"),
        format!("vector<{count}xi32>"),
    );
    let is_unsigned = ["vpdpbusd", "pmaddubs", "pmadd.ub"]
        .iter()
        .any(|it| name.contains(it));
    let mut text = String::new();
    let mut line =
        |target: &str, operation: String| writeln!(text, "{own}_{target} = {operation}").unwrap();
    for (side, op) in [if is_unsigned { "extui" } else { "extsi" }, "extsi"]
        .into_iter()
        .enumerate()
    {
        line(
            &side.to_string(),
            format!(
                "arith.{op} {} : {} to {wide}",
                operands[first + side],
                types[first + side]
            ),
        );
    }
    line("products", format!("arith.muli {own}_0, {own}_1 : {wide}"));
    line("sum0", format!("arith.constant dense<0> : {sums}"));
    let group = lanes / count;
    for member in 0..group {
        let picks = scalar::list((member..lanes).step_by(group));
        line(
            &format!("part{member}"),
            format!("vector.shuffle {own}_products, {own}_products [{picks}] : {wide}, {wide}"),
        );
        line(
            &format!("sum{}", member + 1),
            format!("arith.addi {own}_sum{member}, {own}_part{member} : {sums}"),
        );
    }
    if bits == 16 {
        line("low", format!("arith.constant dense<-32768> : {sums}"));
        line("high", format!("arith.constant dense<32767> : {sums}"));
        line(
            "raised",
            format!("arith.maxsi {own}_sum{group}, {own}_low : {sums}"),
        );
        line(
            "inside",
            format!("arith.minsi {own}_raised, {own}_high : {sums}"),
        );
        return format!("{text}{result} = arith.trunci {own}_inside : {sums} to {ty}");
    }
    let start = if first == 1 {
        operands[0].to_owned()
    } else {
        format!("{own}_sum0")
    };
    format!("{text}{result} = arith.addi {start}, {own}_sum{group} : {ty}")
}

fn without_intrinsics(line: &str) -> Option<String> {
    let (result, call) = line.trim().split_once(" = llvm.call_intrinsic \"")?;
    let (name, rest) = call.split_once("\"(")?;
    let (operands, rest) = rest.split_once(") : (")?;
    let (types, ty) = rest.split_once(") -> ")?;
    let [operands, types] = [operands, types].map(|list| Vec::from_iter(list.split(", ")));
    Some(spelled_out(result, name, &operands, &types, ty))
}

fn program(case: &Case, dot: &'static Dot) -> Program {
    let settings = Settings {
        vector_bytes: dot.vector_bytes,
        vector_registers: if dot.vector_bytes == 64 || dot.feature == "dotprod" {
            32
        } else {
            16
        },
        dot: Some(dot),
        widens_f16: true,
        winograd: true,
        shares_weights: false,
    };
    let (plan, mut program) = (
        schedule::schedule(case.graph.clone(), settings).unwrap(),
        Program::default(),
    );
    tuned::add(&mut program, "forward", case.graph.clone(), plan, settings);
    let has_dots = program
        .units
        .iter()
        .any(|unit| unit.text.contains(dot.intrinsic));
    assert_eq!(has_dots, case.is_integer, "{}: {}", dot.feature, case.name);
    program
}

fn has(target: &Target, dot: &Dot) -> bool {
    target
        .features()
        .unwrap()
        .iter()
        .any(|feature| feature.0 == dot.feature)
}

#[test]
fn every_dot_product_gives_the_interpreters_sums() {
    let host = Target::host();
    let cpus = [
        "cascadelake",
        "alderlake",
        "x86-64-v4",
        "x86-64-v3",
        "x86-64-v2",
    ]
    .map(|cpu| ("x86_64-linux-gnu", cpu));
    let targets = (cpus
        .into_iter()
        .chain([("aarch64-linux-gnu", "neoverse-n1")]))
    .map(|(triple, cpu)| Target::new(Some(triple), Some(cpu)).unwrap());
    let targets = Vec::from_iter(targets);
    for (position, case) in cases().iter().enumerate() {
        let expected = interpret(&case.graph, &case.inputs).unwrap();
        for dot in DOTS {
            let mut code = program(case, dot);
            for unit in code.units.iter_mut().filter(|_| !has(&host, dot)) {
                let lines = unit
                    .text
                    .lines()
                    .map(|line| without_intrinsics(line).unwrap_or(line.to_owned()));
                unit.text = Vec::from_iter(lines).join("\n");
            }
            let found = run(&compile(code, &host, 1), &case.inputs).unwrap();
            assert_close(&found, &expected, |_| {
                format!("{}: {}", dot.feature, case.name)
            });
            // One plain sum and one in blocks use all that a row names.
            if matches!(position, 0 | 4) {
                let target = targets
                    .iter()
                    .find(|it| it.dot(|name| name == dot.feature) == Some(dot) && has(it, dot));
                let (code, target) = (program(case, dot), target.expect("a CPU has this row"));
                on_large_stack(|| generate(code, target, &Default::default())).unwrap();
            }
        }
    }
}
