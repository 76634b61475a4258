//! What is emitted for a model must grow no faster than the model, however its sizes are chained.

use std::fmt::Write;

use opsmith::{Emit, Model, Options, Pipeline, Tensor};

use crate::common::floats;

/// A function of the onnx dialect under construction. Its values are names with their types.
#[derive(Default)]
struct Graph {
    inputs: Vec<String>,
    body: String,
    count: usize,
}

type Value = (String, String);

impl Graph {
    fn value(&mut self, ty: &str) -> Value {
        self.count += 1;
        (format!("%v{}", self.count), format!("tensor<{ty}>"))
    }

    fn input(&mut self, ty: &str) -> Value {
        let value = self.value(ty);
        self.inputs.push(format!("{}: {}", value.0, value.1));
        value
    }

    /// `op` is a name, perhaps with attributes after a space.
    fn apply(&mut self, op: &str, operands: &[&Value], ty: &str) -> Value {
        let (name, attributes) = op.split_once(' ').unwrap_or((op, ""));
        let (names, types): (Vec<_>, Vec<_>) = operands.iter().copied().cloned().unzip();
        let (names, types, result) = (names.join(", "), types.join(", "), self.value(ty));
        let line = format!("\"onnx.{name}\"({names}) {attributes} : ({types})");
        writeln!(self.body, "{} = {line} -> {}", result.0, result.1).unwrap();
        result
    }

    fn constant(&mut self, values: &str, ty: &str) -> Value {
        let op = format!("Constant {{value = dense<{values}> : tensor<{ty}>}}");
        self.apply(&op, &[], ty)
    }

    fn finish(self, (name, ty): Value) -> Model {
        let (inputs, body) = (self.inputs.join(", "), self.body);
        let text = format!("func.func @f({inputs}) -> {ty} {{\n{body}return {name} : {ty}\n}}");
        Model::parse(&text, "chain").unwrap()
    }
}

/// `count` layers over one input of type `ty`.
fn chain(ty: &str, count: usize, layer: impl Fn(&mut Graph, &Value) -> Value) -> Model {
    let mut graph = Graph::default();
    let input = graph.input(ty);
    let result = (0..count).fold(input, |x, _| layer(&mut graph, &x));
    graph.finish(result)
}

const SIGNAL: &str = "1x1x?xf32";
const MATRIX: &str = "?x?xf32";

fn cropped_residuals(count: usize) -> Model {
    chain(SIGNAL, count, |graph, x| {
        let filter = graph.constant("0.25", "1x1x3xf32");
        let [start, end, axis] = ["1", "-1", "2"].map(|n| graph.constant(n, "1xi64"));
        let update = graph.apply("Conv", &[x, &filter], SIGNAL);
        let middle = graph.apply("Slice", &[x, &start, &end, &axis], SIGNAL);
        graph.apply("Add", &[&update, &middle], SIGNAL)
    })
}

/// Each length is made of the one before several times over, and no rule shortens it.
fn pools_and_tiles(count: usize) -> Model {
    chain(SIGNAL, count, |graph, x| {
        let pool =
            "MaxPool {kernel_shape = [2], strides = [3], pads = [1, 1], ceil_mode = 1 : si64}";
        let pooled = graph.apply(pool, &[x], SIGNAL);
        let repeats = graph.constant("[1, 1, 2]", "3xi64");
        graph.apply("Tile", &[&pooled, &repeats], SIGNAL)
    })
}

/// Reshapes and expands to the shape that `x` has already, held in ONNX's element type `to`.
fn through(count: usize, to: i64, ty: &str) -> Model {
    chain(MATRIX, count, |graph, x| {
        let shape = graph.apply("Shape", &[x], "2xi64");
        let narrow = graph.apply(&format!("Cast {{to = {to} : si64}}"), &[&shape], ty);
        let shape = graph.apply("Cast {to = 7 : si64}", &[&narrow], "2xi64");
        let same = graph.apply("Reshape", &[x, &shape], MATRIX);
        let same = graph.apply("Expand", &[&same, &shape], MATRIX);
        graph.apply("Add", &[x, &same], MATRIX)
    })
}

fn separate_batches(count: usize) -> Model {
    chain("?xf32", count, |graph, sum| {
        let next = graph.input("?xf32");
        graph.apply("Add", &[sum, &next], "?xf32")
    })
}

fn ragged_parts(count: usize) -> Model {
    let mut graph = Graph::default();
    let parts: Vec<_> = (0..count).map(|_| graph.input("?xf32")).collect();
    let parts: Vec<_> = parts.iter().collect();
    let whole = graph.apply("Concat {axis = 0 : si64}", &parts, "?xf32");
    graph.finish(whole)
}

#[track_caller]
fn assert_linear(count: usize, model: impl Fn(usize) -> Model) {
    for kind in [Emit::Torch, Emit::Linalg, Emit::LlvmDialect, Emit::Gpu] {
        let [small, large] =
            [count, 4 * count].map(|count| model(count).emit(kind, &Options::new()).unwrap().len());
        // Equal kernels are emitted once, so the growth is uneven. A square would give 16.
        assert!(large <= 6 * small, "{kind:?}: {small} and {large} bytes");
    }
}

#[test]
fn chains_of_crops_and_pools_grow_linearly() {
    assert_linear(8, cropped_residuals);
    assert_linear(6, pools_and_tiles);
}

#[test]
fn sizes_that_pass_through_other_types_grow_linearly() {
    assert_linear(8, |count| through(count, 6, "2xi32"));
    assert_linear(3, |count| through(count, 1, "2xf32"));
}

#[test]
fn many_separate_sizes_grow_linearly() {
    assert_linear(15, separate_batches);
    assert_linear(30, ragged_parts);
}

#[track_caller]
fn assert_gives(model: &Model, inputs: &[Tensor], expected: Tensor) {
    for pipeline in [Pipeline::Tuned, Pipeline::Reference] {
        let compiled = model.compile(&Options::new().pipeline(pipeline)).unwrap();
        assert_eq!(compiled.run(&mut inputs.to_vec()).unwrap()[0], expected);
    }
}

#[test]
fn ragged_parts_keep_their_order() {
    let parts: Vec<_> = (0..70).map(|part| vec![part as f32; part % 4]).collect();
    let inputs: Vec<_> = (parts.iter())
        .map(|part| floats(&[part.len()], part))
        .collect();
    let whole = parts.concat();
    assert_gives(&ragged_parts(70), &inputs, floats(&[whole.len()], &whole));
}

#[test]
fn separate_batches_broadcast_or_are_rejected() {
    let model = separate_batches(9);
    let inputs = |lengths: [usize; 10]| lengths.map(|length| floats(&[length], &vec![1.0; length]));
    assert_gives(
        &model,
        &inputs([1, 1, 3, 1, 3, 3, 1, 1, 3, 1]),
        floats(&[3], &[10.0; 3]),
    );
    assert_gives(
        &model,
        &inputs([1, 1, 1, 1, 1, 1, 0, 1, 1, 1]),
        floats(&[0], &[]),
    );
    let compiled = model.compile(&Options::new()).unwrap();
    let error = compiled
        .run(&mut inputs([1, 3, 1, 1, 1, 1, 1, 1, 2, 1]))
        .unwrap_err();
    assert!(error.to_string().contains("do not broadcast"), "{error}");
}

#[test]
fn sizes_keep_their_values_in_other_types() {
    let x = [floats(&[1, 2], &[1.0, -2.0])];
    for (to, ty) in [(6, "2xi32"), (1, "2xf32")] {
        assert_gives(&through(3, to, ty), &x, floats(&[1, 2], &[8.0, -16.0]));
    }
}
