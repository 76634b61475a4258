//! Random programs of torch ops, as text. A seed decides everything.
//!
//! Every op is continuous and keeps ordinary values near 1, or else is exact.

use std::fmt::Write;

use opsmith_runtime::{DType, Tensor};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::data::Data;

const TENSOR: &str = "!torch.vtensor";

/// Sizes on both sides of the vector widths and the tile heights.
const SMALL: &[usize] = &[1, 2, 3, 5, 7, 8, 9, 13, 16, 17];
const LARGE: &[usize] = &[1, 3, 6, 15, 16, 24, 31, 33, 48, 64, 65, 100, 130, 257];

/// The batch, the channels, the height and the width.
const IMAGE: [&[usize]; 4] = [
    &[1, 1, 2],
    &[32, 48, 65],
    &[7, 14, 24, 33],
    &[7, 14, 24, 33],
];

/// An SSA value and its type.
#[derive(Clone)]
struct Operand(String, &'static str);

#[derive(Clone)]
struct Value {
    operand: Operand,
    shape: Vec<usize>,
}

pub(super) struct Program {
    pub text: String,
    pub inputs: Vec<Tensor>,
    pub data: Data,
}

struct Generator {
    random: TestRng,
    data: Data,
    sizes: &'static [usize],
    /// The most elements of a tensor. Work is bounded through it.
    room: usize,
    arguments: Vec<String>,
    inputs: Vec<Tensor>,
    body: String,
    count: usize,
    values: Vec<Value>,
}

/// A large program has kernels that are split into blocks and among threads.
pub(super) fn program(seed: u64, is_large: bool) -> Program {
    let mut generator = Generator {
        random: TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)),
        data: Data::ALL[seed as usize % Data::ALL.len()],
        sizes: if is_large { LARGE } else { SMALL },
        room: if is_large { 150_000 } else { 1500 },
        arguments: Vec::new(),
        inputs: Vec::new(),
        body: String::new(),
        count: 0,
        values: Vec::new(),
    };
    generator.fill()
}

impl Generator {
    fn fill(&mut self) -> Program {
        let rank = self.pick(&[1, 2, 3, 3, 4, 4, 4]);
        // Chance alone would seldom make a convolution that is worth Winograd's method.
        let is_image = self.sizes == LARGE && self.below(3) == 0;
        let shape = loop {
            let shape: Vec<_> = match is_image {
                true => IMAGE.iter().map(|sizes| self.pick(sizes)).collect(),
                false => (0..rank).map(|_| self.pick(self.sizes)).collect(),
            };
            if self.fits(&shape) {
                break shape;
            }
        };
        let first = self.input(&shape, 1.0);
        self.values.push(first.clone());
        if is_image {
            let filtered = self.plain_convolution(&first);
            let filtered = self.bounded(filtered);
            self.values.push(filtered);
        }
        let length = 3 + self.below(10);
        while self.values.len() < length {
            // Mostly a chain, which fuses, and sometimes a second reader, which must not.
            let back = self.pick(&[0, 0, 0, 0, 0, 1, 2]).min(self.values.len() - 1);
            let x = self.values[self.values.len() - 1 - back].clone();
            let result = self.step(&x).filter(|result| self.fits(&result.shape));
            let result = result.map(|result| self.bounded(result));
            self.values.extend(result);
        }
        let early = if is_image {
            1
        } else {
            1 + self.below(length - 1)
        };
        let results = [length - 1, early];
        let [last, other] = results.map(|index| &self.values[index].operand.0);
        let (arguments, body) = (self.arguments.join(", "), &self.body);
        Program {
            text: format!(
                "func.func @forward({arguments}) -> ({TENSOR}, {TENSOR}) {{\n{body}  \
                 return {last}, {other} : {TENSOR}, {TENSOR}\n}}"
            ),
            inputs: std::mem::take(&mut self.inputs),
            data: self.data,
        }
    }

    /// One more op on `x`, unless the one that is drawn does not suit its shape.
    fn step(&mut self, x: &Value) -> Option<Value> {
        match self.below(if self.data.is_whole() { 18 } else { 23 }) {
            0..=1 => Some(self.unary(x)),
            2..=4 => Some(self.binary(x)),
            5..=8 => self.movement(x),
            9..=11 => self.reduction(x),
            12..=14 => self.product(x),
            15..=17 => self.convolution(x),
            18 => self.pooling(x),
            19 => Some(self.beside_peak(x)),
            _ => self.attention(x),
        }
    }

    /// Keeps whole floats small enough to stay exact, without hiding an error as a clamp would.
    fn bounded(&mut self, x: Value) -> Value {
        if self.data != Data::Whole(DType::F32) {
            return x;
        }
        let modulus = self.int(7);
        self.call("fmod.Scalar", &x, [modulus], &x.shape)
    }

    /// A product that is read twice, and must be rounded alike both times.
    fn beside_peak(&mut self, x: &Value) -> Value {
        let factor = self.float(1.7);
        let scaled = self.call("mul.Scalar", x, [factor], &x.shape);
        let arguments = [self.ints(&[x.shape.len() - 1]), self.bool(true)];
        // Only the operand of the peaks is used, so their shape does not matter.
        let peaks = self.call("amax", &scaled, arguments, &[]).operand;
        let one = self.int(1);
        self.call("sub.Tensor", &scaled, [peaks, one], &x.shape)
    }

    fn unary(&mut self, x: &Value) -> Value {
        let name = match self.data.is_whole() {
            true => self.pick(&["relu", "neg", "abs"]),
            false => self.pick(&["relu", "tanh", "sigmoid", "silu", "neg", "sin", "hardswish"]),
        };
        self.call(name, x, [], &x.shape)
    }

    fn binary(&mut self, x: &Value) -> Value {
        let alike = self.values.iter().find(|other| other.shape == x.shape);
        let other = match alike.cloned() {
            Some(other) if self.below(2) == 0 => other,
            _ => {
                let kept = &x.shape[self.below(x.shape.len())..];
                let shape: Vec<_> = kept
                    .iter()
                    .map(|&size| self.pick(&[size, size, 1]))
                    .collect();
                self.weight(&shape, 1.0)
            }
        };
        match self.below(3) {
            0 => self.call("maximum", x, [other.operand], &x.shape),
            1 if self.data.is_whole() => self.call("mul.Tensor", x, [other.operand], &x.shape),
            1 => {
                let gate = self.call("tanh", &other, [], &other.shape);
                self.call("mul.Tensor", x, [gate.operand], &x.shape)
            }
            _ => {
                let one = self.int(1);
                self.call("add.Tensor", x, [other.operand, one], &x.shape)
            }
        }
    }

    fn movement(&mut self, x: &Value) -> Option<Value> {
        let (axis, mut shape) = (self.below(x.shape.len()), x.shape.clone());
        let (dim, size) = (self.int(axis), shape[axis]);
        Some(match self.below(8) {
            0 | 1 => {
                let other = self.below(shape.len());
                shape.swap(axis, other);
                let other = self.int(other);
                self.call("transpose.int", x, [dim, other], &shape)
            }
            2 => {
                let (start, step) = (self.below(size.div_ceil(2)), 1 + self.below(2));
                shape[axis] = (size - start).div_ceil(step);
                let [start, end, step] = [start, size, step].map(|value| self.int(value));
                self.call("slice.Tensor", x, [dim, start, end, step], &shape)
            }
            3 => {
                if axis > 0 && self.below(2) == 0 {
                    shape.splice(axis - 1..=axis, [x.shape[axis - 1] * size]);
                } else if shape.len() < 5 {
                    let part = (2..size).find(|part| size % part == 0).unwrap_or(1);
                    shape.splice(axis..=axis, [part, size / part]);
                }
                let sizes = self.ints(&shape);
                self.call("reshape", x, [sizes], &shape)
            }
            4 => {
                let mut amounts = vec![0; 2 * (shape.len() - axis - 1)];
                amounts.extend([self.below(3), self.below(3)]);
                shape[axis] += amounts.iter().sum::<usize>();
                let arguments = [self.ints(&amounts), self.int(1)];
                self.call("constant_pad_nd", x, arguments, &shape)
            }
            5 => {
                shape[axis] = self.pick(SMALL);
                self.fits(&shape).then_some(())?;
                let other = self.weight(&shape, 1.0).operand;
                shape[axis] += size;
                let parts = self.list(&[x.operand.clone(), other], "!torch.list<vtensor>");
                let operand = self.op("torch.aten.cat", &[parts, dim], TENSOR);
                Value { operand, shape }
            }
            6 => {
                shape[axis] = self.pick(self.sizes);
                let indices: Vec<_> = (0..shape[axis]).map(|_| self.below(size) as i64).collect();
                let indices = Tensor::from_slice(&shape[axis..=axis], &indices).unwrap();
                let indices = self.argument(indices, "si64");
                self.call("index_select", x, [dim, indices], &shape)
            }
            _ => {
                let axes = self.ints(&[axis]);
                self.call("flip", x, [axes], &shape)
            }
        })
    }

    fn reduction(&mut self, x: &Value) -> Option<Value> {
        let (last, mut shape) = (x.shape.len() - 1, x.shape.clone());
        let axis = self.below(last + 2).min(last);
        let (dim, none) = (self.int(axis), self.none());
        let dtype = self.int(self.data.names().1);
        Some(match self.below(5) {
            0..=2 if self.data.is_whole() => self.call("cumsum", x, [dim, dtype], &shape),
            0 => self.call("softmax.int", x, [dim, none], &shape),
            1 => {
                let sums = self.call("cumsum", x, [dim, none], &shape);
                let length = self.float(shape[axis] as f64);
                self.call("div.Scalar", &sums, [length], &shape)
            }
            2 => {
                let [scale, bias] = [(); 2].map(|()| self.weight(&shape[axis..], 1.0).operand);
                let sizes = self.ints(&shape[axis..]);
                let arguments = [sizes, scale, bias, self.float(0.1), self.bool(false)];
                self.call("layer_norm", x, arguments, &shape)
            }
            kind => {
                let mut axes = vec![axis, self.below(axis + 1)];
                axes.dedup();
                let keeps = self.below(2) == 0 || axes.len() > last;
                for &axis in &axes {
                    shape.splice(axis..=axis, keeps.then_some(1));
                }
                let [axes, keeps] = [self.ints(&axes), self.bool(keeps)];
                match kind {
                    3 if self.data.is_whole() => {
                        self.call("sum.dim_IntList", x, [axes, keeps, dtype], &shape)
                    }
                    3 => self.call("mean.dim", x, [axes, keeps, none], &shape),
                    _ => self.call("amax", x, [axes, keeps], &shape),
                }
            }
        })
    }

    fn product(&mut self, x: &Value) -> Option<Value> {
        let (last, mut shape) = (x.shape.len() - 1, x.shape.clone());
        let (inner, outer) = (shape[last], self.pick(self.sizes));
        let scale = (inner as f64).sqrt().recip();
        shape[last] = outer;
        let batch = &shape[..last.saturating_sub(1)];
        let other = [batch, &[inner, outer]].concat();
        (self.fits(&shape) && self.fits(&[inner, outer])).then_some(())?;
        if self.below(3) == 0 && self.fits(&other) {
            let other = self.weight(&other, scale).operand;
            return Some(self.call("matmul", x, [other], &shape));
        }
        let arguments = [
            self.weight(&[outer, inner], scale).operand,
            self.bias(outer),
        ];
        Some(self.call("linear", x, arguments, &shape))
    }

    fn plain_convolution(&mut self, x: &Value) -> Value {
        let (channels, mut shape) = (x.shape[1], x.shape.clone());
        shape[1] = self.pick(IMAGE[1]);
        let scale = (9.0 * channels as f64).sqrt().recip();
        let filter = self.constant(&[shape[1], channels, 3, 3], scale).operand;
        let (bias, ones, groups) = (self.bias(shape[1]), self.ints(&[1, 1]), self.int(1));
        let arguments = [filter, bias, ones.clone(), ones.clone(), ones, groups];
        self.call("conv2d", x, arguments, &shape)
    }

    fn convolution(&mut self, x: &Value) -> Option<Value> {
        let [batch, channels, ref image @ ..] = x.shape[..] else {
            return None;
        };
        (!image.is_empty()).then_some(())?;
        let divisor = (2..channels).find(|part| channels % part == 0).unwrap_or(1);
        let groups = self.pick(&[1, 1, 1, divisor, channels]);
        let each = match groups == channels && groups > 1 {
            true => self.pick(&[1, 1, 2]),
            false => self.pick(self.sizes),
        };
        let is_transposed = self.below(6) == 0;
        let kernel = self.pick(&[1, 1, 2, 3, 3, 3, 5]);
        let [stride, dilation] = [self.pick(&[1, 1, 2]), self.pick(&[1, 1, 1, 1, 2])];
        let (reach, padding) = (dilation * (kernel - 1) + 1, self.below(kernel / 2 + 2));
        let mut shape = vec![batch, each * groups];
        for &size in image {
            shape.push(match is_transposed {
                true => ((size - 1) * stride + reach).checked_sub(2 * padding + 1)? + 1,
                false => (size + 2 * padding).checked_sub(reach)? / stride + 1,
            });
        }
        let mut filter = match is_transposed {
            true => vec![channels, each],
            false => vec![each * groups, channels / groups],
        };
        filter.extend(image.iter().map(|_| kernel));
        (self.fits(&shape) && self.fits(&filter)).then_some(())?;
        let terms = channels / groups * kernel.pow(image.len() as u32);
        let scale = (terms as f64).sqrt().recip();
        let filter = match is_transposed {
            // An input may have dynamic sizes, which this kernel must not.
            true => self.constant(&filter, scale).operand,
            false => self.weight(&filter, scale).operand,
        };
        let [stride, padding, dilation, extra] =
            [stride, padding, dilation, 0].map(|value| self.ints(&vec![value; image.len()]));
        let (bias, groups) = (self.bias(shape[1]), self.int(groups));
        let is_transposed = self.bool(is_transposed);
        let arguments = [
            filter,
            bias,
            stride,
            padding,
            dilation,
            is_transposed,
            extra,
            groups,
        ];
        Some(self.call("convolution", x, arguments, &shape))
    }

    fn pooling(&mut self, x: &Value) -> Option<Value> {
        let [batch, channels, height, width] = x.shape[..] else {
            return None;
        };
        let (kernel, stride, padding) = (2 + self.below(2), 1 + self.below(2), self.below(2));
        let size = |size: usize| Some((size + 2 * padding).checked_sub(kernel)? / stride + 1);
        let shape = [batch, channels, size(height)?, size(width)?];
        let [kernel, stride, padding, one] =
            [kernel, stride, padding, 1].map(|n| self.ints(&[n; 2]));
        let (no, none) = (self.bool(false), self.none());
        Some(match self.below(2) {
            0 => self.call("max_pool2d", x, [kernel, stride, padding, one, no], &shape),
            _ => {
                let arguments = [kernel, stride, padding, no.clone(), no, none];
                self.call("avg_pool2d", x, arguments, &shape)
            }
        })
    }

    fn attention(&mut self, x: &Value) -> Option<Value> {
        let [ref batch @ .., rows, width] = x.shape[..] else {
            return None;
        };
        let length = self.pick(self.sizes);
        let memory = [batch, &[length, width]].concat();
        (self.fits(&memory) && self.fits(&[batch, &[rows, length]].concat())).then_some(())?;
        let [keys, values] = [(); 2].map(|()| match self.data {
            Data::Spiked(_) => self.input(&memory, 1.0).operand,
            _ => self.weight(&memory, 1.0).operand,
        });
        let is_causal = self.below(2) == 0;
        let mask = match if is_causal { 0 } else { self.below(3) } {
            0 => self.none(),
            1 => self.weight(&[rows, length], 1.0).operand,
            _ => {
                let (scores, zero) = (self.weight(&[rows, length], 1.0), self.int(0));
                self.call("gt.Scalar", &scores, [zero], &[]).operand
            }
        };
        let (dropout, is_causal) = (self.float(0.0), self.bool(is_causal));
        let arguments = [
            keys,
            values,
            mask,
            dropout,
            is_causal,
            self.none(),
            self.bool(false),
        ];
        Some(self.call("scaled_dot_product_attention", x, arguments, &x.shape))
    }
}

/// Chance, and the text of operands.
impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.random.random_range(0..limit)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn fits(&self, shape: &[usize]) -> bool {
        shape.iter().product::<usize>() <= self.room
    }

    fn define(&mut self, text: &str, ty: &'static str) -> Operand {
        self.count += 1;
        writeln!(self.body, "  %v{} = {text}", self.count).unwrap();
        Operand(format!("%v{}", self.count), ty)
    }

    /// Hides what is known of a tensor from the text, so that every op has the same types.
    fn untyped(&mut self, name: &str, ty: &str) -> Operand {
        self.define(
            &format!("torch.tensor_static_info_cast {name} : {ty} to {TENSOR}"),
            TENSOR,
        )
    }

    fn argument(&mut self, data: Tensor, element: &str) -> Operand {
        let size = |&size: &usize| match size > 1 && self.below(6) == 0 {
            true => "?".to_owned(),
            false => size.to_string(),
        };
        let sizes: Vec<_> = data.shape().iter().map(size).collect();
        let ty = format!("{TENSOR}<[{}],{element}>", sizes.join(","));
        let name = format!("%x{}", self.inputs.len());
        self.arguments.push(format!("{name}: {ty}"));
        self.inputs.push(data);
        self.untyped(&name, &ty)
    }

    fn input(&mut self, shape: &[usize], scale: f64) -> Value {
        let data = self.data.draw(&mut self.random, shape, scale, true);
        let (operand, shape) = (self.argument(data, self.data.names().0), shape.to_vec());
        Value { operand, shape }
    }

    /// A constant, which is packed at compile time, or sometimes an input.
    fn weight(&mut self, shape: &[usize], scale: f64) -> Value {
        match self.below(4) {
            0 => self.input(shape, scale),
            _ => self.constant(shape, scale),
        }
    }

    fn constant(&mut self, shape: &[usize], scale: f64) -> Value {
        let mut digits = String::new();
        for byte in self
            .data
            .draw(&mut self.random, shape, scale, false)
            .bytes()
        {
            write!(digits, "{byte:02X}").unwrap();
        }
        let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
        let (element, _) = self.data.names();
        let (stored, ty) = (
            sizes.join("x"),
            format!("{TENSOR}<[{}],{element}>", sizes.join(",")),
        );
        let text = format!(
            "torch.vtensor.literal(dense<\"0x{digits}\"> : tensor<{stored}x{element}>) : {ty}"
        );
        let name = self.define(&text, TENSOR).0;
        let (operand, shape) = (self.untyped(&name, &ty), shape.to_vec());
        Value { operand, shape }
    }

    fn bias(&mut self, size: usize) -> Operand {
        match self.below(3) {
            0 => self.none(),
            _ => self.weight(&[size], 1.0).operand,
        }
    }

    fn int(&mut self, value: usize) -> Operand {
        self.define(&format!("torch.constant.int {value}"), "!torch.int")
    }

    fn float(&mut self, value: f64) -> Operand {
        self.define(&format!("torch.constant.float {value:?}"), "!torch.float")
    }

    fn bool(&mut self, value: bool) -> Operand {
        self.define(&format!("torch.constant.bool {value}"), "!torch.bool")
    }

    fn none(&mut self) -> Operand {
        self.define("torch.constant.none", "!torch.none")
    }

    fn ints(&mut self, values: &[usize]) -> Operand {
        let items: Vec<_> = values.iter().map(|&value| self.int(value)).collect();
        self.list(&items, "!torch.list<int>")
    }

    fn list(&mut self, items: &[Operand], ty: &'static str) -> Operand {
        self.op("torch.prim.ListConstruct", items, ty)
    }

    fn op(&mut self, name: &str, operands: &[Operand], ty: &'static str) -> Operand {
        let (names, types): (Vec<_>, Vec<_>) = operands.iter().map(|it| (&*it.0, it.1)).unzip();
        let (names, types) = (names.join(", "), types.join(", "));
        self.define(&format!("\"{name}\"({names}) : ({types}) -> {ty}"), ty)
    }

    fn call<const N: usize>(
        &mut self,
        name: &str,
        x: &Value,
        rest: [Operand; N],
        shape: &[usize],
    ) -> Value {
        let operands = [std::slice::from_ref(&x.operand), &rest].concat();
        let operand = self.op(&format!("torch.aten.{name}"), &operands, TENSOR);
        let shape = shape.to_vec();
        Value { operand, shape }
    }
}
