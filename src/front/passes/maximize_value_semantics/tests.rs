//! Random programs of views, writes and control flow, against a plain strided interpreter.

use std::fmt::Write;

use opsmith_runtime::{Result, Tensor};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::front::lower;
use crate::front::passes::pipeline::prepare;
use crate::ir;
use crate::loops::interpret::interpret;

const TENSOR: &str = "!torch.tensor";
const INT: &str = "!torch.int";
const SHAPE: [i64; 3] = [2, 3, 4];
const TRIPS: i64 = 2;

/// A tensor as eager PyTorch has it.
#[derive(Clone, Debug)]
struct Strided {
    name: String,
    storage: usize,
    /// The size and the stride of each dimension.
    dims: Vec<(i64, i64)>,
    offset: i64,
}

fn row_major(sizes: &[i64]) -> Vec<(i64, i64)> {
    let dim = |axis: usize| (sizes[axis], sizes[axis + 1..].iter().product());
    (0..sizes.len()).map(dim).collect()
}

impl Strided {
    fn sizes(&self) -> Vec<i64> {
        self.dims.iter().map(|dim| dim.0).collect()
    }

    /// Where each element lies, in row-major order.
    fn positions(&self) -> Vec<i64> {
        self.dims
            .iter()
            .fold(vec![self.offset], |outer, &(size, stride)| {
                let row = |start| (0..size).map(move |index| start + index * stride);
                outer.into_iter().flat_map(row).collect()
            })
    }

    fn overlaps(&self) -> bool {
        let mut positions = self.positions();
        positions.sort_unstable();
        positions.windows(2).any(|pair| pair[0] == pair[1])
    }

    /// The same elements as `sizes`, if any strides give them.
    fn viewed_as(&self, sizes: &[i64]) -> Option<Self> {
        let positions = self.positions();
        let dim = |(size, step): (i64, i64)| {
            (
                size,
                positions
                    .get(step as usize)
                    .map_or(1, |next| next - positions[0]),
            )
        };
        let view = Self {
            dims: row_major(sizes).into_iter().map(dim).collect(),
            ..self.clone()
        };
        (view.positions() == positions).then_some(view)
    }
}

enum Effect {
    Copy {
        from: Strided,
        to: usize,
    },
    /// Each element of `to` becomes `scale` times itself, plus the sum of `from`, plus `ramp`
    /// times its row-major position.
    Update {
        to: Strided,
        scale: i64,
        from: Option<Strided>,
        ramp: i64,
    },
    Repeat(i64, Vec<Effect>),
}

fn contents(storages: &[Vec<i64>], tensor: &Strided) -> Vec<i64> {
    let element = |position: i64| storages[tensor.storage][position as usize];
    tensor.positions().into_iter().map(element).collect()
}

fn execute(storages: &mut [Vec<i64>], effects: &[Effect]) {
    for effect in effects {
        match effect {
            Effect::Copy { from, to } => storages[*to] = contents(storages, from),
            Effect::Update {
                to,
                scale,
                from,
                ramp,
            } => {
                let addends = from.iter().flat_map(|from| contents(storages, from));
                let sum = addends.fold(0, i64::wrapping_add);
                for (index, position) in (0..).zip(to.positions()) {
                    let element = &mut storages[to.storage][position as usize];
                    *element = element
                        .wrapping_mul(*scale)
                        .wrapping_add(sum)
                        .wrapping_add(ramp * index);
                }
            }
            Effect::Repeat(count, body) => (0..*count).for_each(|_| execute(storages, body)),
        }
    }
}

/// Writes a program and its effects, as `choices` direct.
struct Author<'a> {
    choices: std::slice::Iter<'a, u16>,
    text: String,
    names: usize,
    live: Vec<Strided>,
    storage_sizes: Vec<i64>,
    effects: Vec<Effect>,
    /// Whether to use ops whose meaning depends on strides.
    uses_strides: bool,
}

type Operand = (String, &'static str);

impl Author<'_> {
    fn below(&mut self, count: i64) -> i64 {
        i64::from(*self.choices.next().unwrap_or(&0)) % count
    }

    fn pick(&mut self) -> Strided {
        // The better of two draws favours long chains of views.
        let count = self.live.len() as i64;
        let position = self.below(count).max(self.below(count));
        self.live[position as usize].clone()
    }

    fn define(&mut self, text: &str) -> String {
        self.names += 1;
        writeln!(self.text, "%v{} = {text}", self.names).unwrap();
        format!("%v{}", self.names)
    }

    fn op(&mut self, name: &str, operands: &[Operand], result: &'static str) -> Operand {
        let (values, types): (Vec<&str>, Vec<&str>) = operands
            .iter()
            .map(|(value, ty)| (value.as_str(), *ty))
            .unzip();
        let (values, types) = (values.join(", "), types.join(", "));
        let name = match name.strip_prefix("prim.") {
            Some(_) => format!("\"torch.{name}\""),
            None => format!("torch.operator \"torch.aten.{name}\""),
        };
        (
            self.define(&format!("{name}({values}) : ({types}) -> {result}")),
            result,
        )
    }

    fn int(&mut self, value: i64) -> Operand {
        (self.define(&format!("torch.constant.int {value}")), INT)
    }

    fn ints(&mut self, values: &[i64]) -> Vec<Operand> {
        values.iter().map(|&value| self.int(value)).collect()
    }

    fn list(&mut self, values: &[i64]) -> Operand {
        let items = self.ints(values);
        self.op("prim.ListConstruct", &items, "!torch.list<int>")
    }

    fn method(&mut self, name: &str, tensor: &Strided, others: Vec<Operand>) -> String {
        self.op(
            name,
            &[vec![(tensor.name.clone(), TENSOR)], others].concat(),
            TENSOR,
        )
        .0
    }

    /// A contiguous copy of `from`, of the given sizes.
    fn copied(&mut self, from: &Strided, sizes: &[i64]) -> Strided {
        let storage = self.storage_sizes.len();
        self.storage_sizes.push(sizes.iter().product());
        self.effects.push(Effect::Copy {
            from: from.clone(),
            to: storage,
        });
        Strided {
            name: String::new(),
            storage,
            dims: row_major(sizes),
            offset: 0,
        }
    }

    fn view(&mut self) {
        let source = self.pick();
        let mut view = source.clone();
        let rank = source.dims.len() as i64;
        let (dim, other) = (self.below(rank.max(1)), self.below(rank.max(1)));
        let (axis, second) = (dim as usize, other as usize);
        let (size, stride) = source.dims.get(axis).copied().unwrap_or((1, 1));
        let start = self.below(size);
        let length = 1 + self.below(size - start);
        let step = 1 + self.below(2);
        let is_small = rank < 4 && source.positions().len() < 50;
        let (name, operands) = match self.below(14) {
            0 if rank > 0 => {
                view.dims.swap(axis, second);
                ("transpose.int", self.ints(&[dim, other - rank]))
            }
            1 if rank > 0 => {
                view.dims.rotate_left(axis);
                (
                    "permute",
                    vec![self.list(&(0..rank).map(|k| (k + dim) % rank).collect::<Vec<_>>())],
                )
            }
            2 if rank > 0 => {
                view.dims[axis] = ((length + step - 1) / step, stride * step);
                view.offset += start * stride;
                (
                    "slice.Tensor",
                    self.ints(&[dim, start - size, start + length, step]),
                )
            }
            3 if rank > 0 => {
                view.dims[axis].0 = length;
                view.offset += start * stride;
                (
                    "narrow",
                    self.ints(&[dim, start - size * (step - 1), length]),
                )
            }
            4 if rank > 0 => {
                view.dims.remove(axis);
                view.offset += start * stride;
                ("select.int", self.ints(&[dim, start]))
            }
            5 if dim != other => {
                let (rows, row_stride) = source.dims[second];
                view.dims.remove(axis.max(second));
                view.dims.remove(axis.min(second));
                view.dims
                    .push((rows.min(size - start), row_stride + stride));
                view.offset += start * stride;
                ("diagonal", self.ints(&[start, other, dim]))
            }
            6 if is_small => {
                view.dims.insert(0, (step, 0));
                let flag = (self.define("torch.constant.bool false"), "!torch.bool");
                ("expand", vec![self.list(&view.sizes()), flag])
            }
            7 if rank > 0 && is_small => {
                view.dims[axis] = ((size - length) / step + 1, stride * step);
                view.dims.push((length, stride));
                ("unfold", self.ints(&[dim, length, step]))
            }
            8 if rank > 0 => {
                let piece = start / length;
                view.dims[axis].0 = length.min(size - piece * length);
                view.offset += piece * length * stride;
                let operands = [vec![(source.name, TENSOR)], self.ints(&[length, dim])].concat();
                let operands = [
                    self.op("split.Tensor", &operands, "!torch.list<tensor>"),
                    self.int(piece),
                ];
                view.name = self.op("__getitem__.t", &operands, TENSOR).0;
                return self.live.push(view);
            }
            9 | 10 if self.uses_strides => {
                let count = source.positions().len() as i64;
                let divisors: Vec<i64> =
                    (1..=count).filter(|divisor| count % divisor == 0).collect();
                let rows = divisors[self.below(divisors.len() as i64) as usize];
                let sizes = [rows, count / rows];
                view = source
                    .viewed_as(&sizes)
                    .unwrap_or_else(|| self.copied(&source, &sizes));
                ("reshape", vec![self.list(&[rows, -1])])
            }
            11 if self.uses_strides => {
                if !source
                    .positions()
                    .windows(2)
                    .all(|pair| pair[1] == pair[0] + 1)
                {
                    view = self.copied(&source, &source.sizes());
                }
                ("contiguous", self.ints(&[0]))
            }
            12 if self.uses_strides
                && source.offset + 2 + 2 * step < self.storage_sizes[source.storage] =>
            {
                view.dims = vec![(2, 2), (3, step)];
                let none = (self.define("torch.constant.none"), "!torch.none");
                (
                    "as_strided",
                    vec![self.list(&[2, 3]), self.list(&[2, step]), none],
                )
            }
            13 if rank < 4 => {
                view.dims.insert(axis, (1, 1));
                ("unsqueeze", self.ints(&[dim]))
            }
            _ => {
                view = self.copied(&source, &source.sizes());
                ("clone", self.ints(&[0]))
            }
        };
        view.name = self.method(name, &source, operands);
        self.live.push(view);
    }

    fn write(&mut self) {
        let (to, from) = (self.pick(), self.pick());
        if to.overlaps() {
            return;
        }
        let none = (self.define("torch.constant.none"), "!torch.none");
        let (scale, from, ramp, name, operands) = match self.below(4) {
            0 => (3, None, 0, "mul_.Scalar", self.ints(&[3])),
            1 => (-1, None, 0, "neg.out", vec![(to.name.clone(), TENSOR)]),
            2 => {
                let sum = (self.method("sum", &from, vec![none]), TENSOR);
                (1, Some(from), 0, "add_.Tensor", vec![sum, self.int(1)])
            }
            _ => {
                let operands = [self.ints(&[to.positions().len() as i64]), vec![none; 4]].concat();
                let operands = [self.op("arange", &operands, TENSOR), self.list(&to.sizes())];
                (
                    1,
                    None,
                    1,
                    "add_.Tensor",
                    vec![self.op("view", &operands, TENSOR), self.int(1)],
                )
            }
        };
        let name = self.method(name, &to, operands);
        self.live.push(Strided { name, ..to.clone() });
        self.effects.push(Effect::Update {
            to,
            scale,
            from,
            ramp,
        });
    }

    /// A nested block that runs `count` times.
    fn region(&mut self, count: i64, depth: usize) {
        let (live, outer) = (self.live.len(), std::mem::take(&mut self.effects));
        let length = self.below(5);
        self.statements(length, depth + 1);
        self.live.truncate(live);
        let body = std::mem::replace(&mut self.effects, outer);
        self.effects.push(Effect::Repeat(count, body));
    }

    fn statements(&mut self, count: i64, depth: usize) {
        for _ in 0..count {
            match self.below(12) {
                10 if depth < 2 => {
                    let taken = self.below(2);
                    let operands = [("%trips".to_owned(), INT), self.int(TRIPS * taken)];
                    let condition = self.op("eq.int", &operands, "!torch.bool").0;
                    writeln!(self.text, "torch.prim.If {condition} -> () {{").unwrap();
                    self.region(taken, depth);
                    self.text += "torch.prim.If.yield\n} else {\n";
                    self.region(1 - taken, depth);
                    self.text += "torch.prim.If.yield\n}\n";
                }
                11 if depth < 2 => {
                    writeln!(
                        self.text,
                        "torch.prim.Loop %trips, %true, init() {{\n^bb0(%trip{depth}: {INT}):"
                    )
                    .unwrap();
                    self.region(TRIPS, depth);
                    self.text += "torch.prim.Loop.condition %true, iter()\n} : (!torch.int, !torch.bool) -> ()\n";
                }
                0..6 => self.view(),
                _ => self.write(),
            }
        }
    }
}

/// The program's text, then what it returns followed by what its input holds afterwards.
fn program(choices: &[u16], uses_strides: bool) -> (String, Vec<Vec<i64>>) {
    let input = Strided {
        name: "%x".into(),
        storage: 0,
        dims: row_major(&SHAPE),
        offset: 0,
    };
    let mut author = Author {
        choices: choices.iter(),
        text: String::new(),
        names: 0,
        live: vec![input.clone()],
        storage_sizes: vec![SHAPE.iter().product()],
        effects: Vec::new(),
        uses_strides,
    };
    let count = 1 + author.below(24);
    author.statements(count, 0);
    let mut observed: Vec<Strided> = (0..4).map(|_| author.pick()).collect();
    let names: Vec<&str> = observed.iter().map(|tensor| tensor.name.as_str()).collect();
    let (names, types, body) = (names.join(", "), [TENSOR; 4].join(", "), &author.text);
    let text = format!(
        "func.func @forward(%input: !torch.tensor<[2,3,4],si64>, %trips: {INT}) -> ({types}) {{
%x = torch.tensor_static_info_cast %input : !torch.tensor<[2,3,4],si64> to {TENSOR}
%true = torch.constant.bool true
{body}return {names} : {types}\n}}"
    );

    let mut storages = vec![Vec::new(); author.storage_sizes.len()];
    storages[0] = first_contents();
    execute(&mut storages, &author.effects);
    observed.push(input);
    (
        text,
        observed
            .iter()
            .map(|tensor| contents(&storages, tensor))
            .collect(),
    )
}

fn first_contents() -> Vec<i64> {
    (1..=SHAPE.iter().product())
        .map(|value| value * 101)
        .collect()
}

/// `is_refined` runs the whole pipeline; otherwise this pass sees no type but the input's.
fn run(text: &str, is_refined: bool) -> Result<Vec<Vec<i64>>> {
    let mut module = ir::parse(text, "random.mlir")?;
    if !is_refined {
        super::maximize_value_semantics(&mut module)?;
        ir::verify(&module)?;
    }
    let function = prepare(&mut module, None, None, &|_, _| None)?;
    ir::verify(&module)?;
    let graph = lower::lower(&module, function)?;
    let input = Tensor::from_slice(&SHAPE.map(|size| size as usize), &first_contents())?;
    let mut outputs = interpret(&graph, &[input.clone(), Tensor::from_slice(&[], &[TRIPS])?])?;
    if graph.outputs.iter().all(|output| output.writes.is_none()) {
        outputs.push(input);
    }
    outputs
        .iter()
        .map(|output| Ok(output.values()?.to_vec()))
        .collect()
}

fn check(choices: &[u16], is_refined: bool) {
    let (text, expected) = program(choices, is_refined);
    let found = run(&text, is_refined).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(found, expected, "{text}");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_iters: 300, ..Config::default() })]

    #[test]
    fn views_and_writes_agree_with_a_strided_interpreter(choices in prop::collection::vec(any::<u16>(), 400)) {
        check(&choices, true);
    }

    #[test]
    fn they_agree_on_unrefined_types_too(choices in prop::collection::vec(any::<u16>(), 400)) {
        check(&choices, false);
    }
}
