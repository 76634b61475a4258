//! The ONNX reader on bad, odd and large files, which are encoded here field by field.

use std::fs;
use std::os::unix::fs::symlink;

use opsmith::{Model, Options, Tensor};
use prost::encoding::encode_varint;

use crate::common::{Scratch, floats};
use crate::onnx::fixture;

/// A protocol buffer under construction. The tags are those of `onnx.proto`.
#[derive(Clone, Default)]
struct Message(Vec<u8>);

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Message {
    fn number(mut self, tag: u64, value: i64) -> Self {
        encode_varint(tag << 3, &mut self.0);
        encode_varint(value as u64, &mut self.0);
        self
    }

    fn field(mut self, tag: u64, value: impl AsRef<[u8]>) -> Self {
        encode_varint(tag << 3 | 2, &mut self.0);
        encode_varint(value.as_ref().len() as u64, &mut self.0);
        self.0.extend(value.as_ref());
        self
    }

    fn fields(self, tag: u64, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        (values.into_iter()).fold(self, |message, value| message.field(tag, value))
    }
}

fn with(tag: u64, value: impl AsRef<[u8]>) -> Message {
    Message::default().field(tag, value)
}

fn node(op: &str, inputs: &[&str], output: &str) -> Message {
    with(4, op).fields(1, inputs).field(2, output)
}

fn input(name: &str, element_type: i64, shape: &[i64]) -> Message {
    let sizes = shape.iter().map(|&size| Message::default().number(1, size));
    let tensor = with(2, Message::default().fields(1, sizes)).number(1, element_type);
    with(1, name).field(2, with(1, tensor))
}

/// A graph from `x`, which is two floats, to `y`.
fn graph(nodes: impl IntoIterator<Item = Message>) -> Message {
    with(11, input("x", 1, &[2]))
        .field(12, with(1, "y"))
        .fields(1, nodes)
}

fn model_of_opset(graph: Message, opset: i64) -> Message {
    let imports = [with(1, "").number(2, opset), with(1, "local").number(2, 1)];
    Message::default()
        .number(1, 10)
        .field(7, graph)
        .fields(8, imports)
}

fn model(graph: Message) -> Message {
    model_of_opset(graph, 20)
}

/// The float tensor `w`, with no data yet.
fn weight(shape: &[i64]) -> Message {
    (shape.iter()).fold(with(8, "w").number(2, 1), |tensor, &size| {
        tensor.number(1, size)
    })
}

fn adding(weight: Message) -> Message {
    model(graph([node("Add", &["x", "w"], "y")]).field(5, weight))
}

fn external(entries: &[(&str, &str)]) -> Message {
    let entries = entries
        .iter()
        .map(|(key, value)| with(1, key).field(2, value));
    adding(weight(&[2]).number(14, 1).fields(13, entries))
}

fn float_bytes(values: &[f32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

#[track_caller]
fn assert_refused(model: impl AsRef<[u8]>, cause: &str) {
    let scratch = Scratch::new();
    scratch.write("model.onnx", model);
    scratch.refuse("check model.onnx", cause);
}

/// What the model in `file` gives for `x = [1, -2]`.
fn output(scratch: &Scratch, file: &str) -> Tensor {
    let compiled = Model::load(scratch.path(file))
        .unwrap()
        .compile(&Options::new());
    (compiled
        .unwrap()
        .run(&mut [floats(&[2], &[1.0, -2.0])])
        .unwrap())
    .remove(0)
}

#[test]
fn sizes_that_must_be_equal_keep_their_own_names() {
    let vector = |name, size| {
        let tensor = with(2, with(1, with(2, size))).number(1, 1);
        with(1, name).field(2, with(1, tensor))
    };
    let graph = with(1, node("MatMul", &["a", "b"], "y"))
        .fields(11, [vector("a", "rows"), vector("b", "columns")])
        .field(12, with(1, "y"));
    let scratch = Scratch::new();
    scratch.write("model.onnx", model(graph));
    let inputs = [
        ("a", floats(&[2], &[0.0; 2])),
        ("b", floats(&[3], &[0.0; 3])),
    ];
    scratch.write_tensors("inputs.npz", &inputs);
    scratch.refuse(
        "run model.onnx --inputs inputs.npz",
        "dimension 0 (`columns`) must equal dimension 0 (`rows`) of input `a`, but it is float32[3]",
    );
}

#[test]
fn no_output_replaces_external_data() {
    let scratch = Scratch::new();
    scratch.write("net.onnx", external(&[("location", "net.weights")]));
    scratch.write("net.weights", float_bytes(&[3.0, 4.0]));
    for flags in ["-o net.weights", "-o net.o --weights file"] {
        scratch.refuse(
            &format!("compile net.onnx --emit obj {flags}"),
            "so no output may replace it",
        );
    }
    assert_eq!(output(&scratch, "net.onnx"), floats(&[2], &[4.0, 2.0]));
}

#[test]
fn every_truncation_is_refused() {
    let (scratch, whole) = (Scratch::new(), fs::read(fixture("loops.onnx")).unwrap());
    for length in 1..whole.len() {
        scratch.write("cut.onnx", &whole[..length]);
        let error = Model::load(scratch.path("cut.onnx"))
            .unwrap_err()
            .to_string();
        assert!(error.contains("truncated or corrupt"), "{length}: {error}");
    }
    assert_refused(
        &whole[..whole.len() / 2],
        "model.onnx: the ONNX file is truncated",
    );
}

#[test]
fn a_changed_byte_is_refused_or_checked_without_a_panic() {
    let (scratch, mut refused) = (Scratch::new(), 0);
    for name in ["loops", "shape_arithmetic", "windows", "functions"] {
        let whole = fs::read(fixture(&format!("{name}.onnx"))).unwrap();
        for position in (1..whole.len()).step_by(3) {
            let mut changed = whole.clone();
            changed[position] ^= 1 << (position % 7);
            scratch.write("changed.onnx", changed);
            let model = Model::load(scratch.path("changed.onnx"));
            refused += usize::from(
                model
                    .and_then(|model| model.check(&Options::new()))
                    .is_err(),
            );
        }
    }
    assert!(refused > 500, "only {refused} were refused");
}

#[test]
fn weights_must_fill_their_shape() {
    let short = "the initializer `w`: a float32 tensor of shape [2] needs 8 bytes, but has 4";
    assert_refused(adding(weight(&[2]).field(9, [0; 4])), short);
    assert_refused(adding(weight(&[2]).field(4, [0; 4])), short);
    assert_refused(adding(weight(&[1 << 40])), "but has 0");
    assert_refused(adding(weight(&[-2])), "negative size");
}

#[test]
fn sizes_that_overflow_are_refused() {
    assert_refused(adding(weight(&[1 << 40, 1 << 40])), "overflows");
    assert_refused(adding(weight(&[1; 65])), "rank is 65; the limit is 64");
    let huge = graph([node("Relu", &["z"], "y")]).field(11, input("z", 1, &[1 << 32, 1 << 32]));
    assert_refused(model(huge), "the input `z`: its size overflows");
    let shape = with(8, "shape")
        .number(2, 7)
        .number(1, 2)
        .number(7, 1 << 40)
        .number(7, 1 << 40);
    let filled = graph([node("ConstantOfShape", &["shape"], "y")]).field(5, shape);
    assert_refused(model(filled), "node y: onnx.ConstantOfShape: ");
}

#[test]
fn external_data_is_read_from_the_models_folder() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.path("data")).unwrap();
    scratch.write("data/weights", float_bytes(&[0.0, 10.0, 20.0]));
    scratch.write(
        "model.onnx",
        external(&[("location", "data/weights"), ("offset", "4")]),
    );
    assert_eq!(output(&scratch, "model.onnx"), floats(&[2], &[11.0, 18.0]));
    scratch.succeed("check model.onnx");
}

#[test]
fn a_download_caches_links_are_followed() {
    let scratch = Scratch::new();
    for folder in ["blobs", "snapshot"] {
        fs::create_dir(scratch.path(folder)).unwrap();
    }
    scratch.write("blobs/1", external(&[("location", "weights")]));
    scratch.write("blobs/2", float_bytes(&[10.0, 20.0]));
    symlink("../blobs/1", scratch.path("snapshot/model.onnx")).unwrap();
    symlink("../blobs/2", scratch.path("snapshot/weights")).unwrap();
    assert_eq!(
        output(&scratch, "snapshot/model.onnx"),
        floats(&[2], &[11.0, 18.0])
    );
}

#[test]
fn links_may_lead_to_the_blobs_that_a_hub_cache_shares_and_nowhere_else() {
    let scratch = Scratch::new();
    let snapshot = "hub/models--a--b/snapshots/0";
    for folder in [snapshot, "hub/blobs/bb"] {
        fs::create_dir_all(scratch.path(folder)).unwrap();
    }
    let (model, link) = (
        format!("{snapshot}/model.onnx"),
        scratch.path(&format!("{snapshot}/weights")),
    );
    scratch.write(&model, external(&[("location", "weights")]));
    for file in ["hub/blobs/bb/2", "hub/token"] {
        scratch.write(file, float_bytes(&[10.0, 20.0]));
    }
    symlink("../../../blobs/bb/2", &link).unwrap();
    let outside = "it must lie inside the model's folder";
    scratch.refuse(&format!("check {model}"), outside);
    scratch.write("hub/blobs/.huggingface-shared-blobs", "1\n");
    assert_eq!(output(&scratch, &model), floats(&[2], &[11.0, 18.0]));
    fs::remove_file(&link).unwrap();
    symlink("../../../token", &link).unwrap();
    scratch.refuse(&format!("check {model}"), outside);
}

#[test]
fn names_are_bytes_and_the_later_of_two_initializers_counts() {
    let (first, second) = (&b"\xbc\xa4"[..], &b"\xbb\xee"[..]);
    let nodes = [
        with(4, "Add")
            .fields(1, ["x", "w"])
            .field(2, first)
            .field(3, second),
        with(4, "Neg").field(1, "x").field(2, second),
        with(4, "Mul").fields(1, [first, second]).field(2, "y"),
    ];
    let weights =
        [[0.0, 0.0], [2.0, 5.0]].map(|values| weight(&[2]).field(9, float_bytes(&values)));
    let scratch = Scratch::new();
    scratch.write("model.onnx", model(graph(nodes).fields(5, weights)));
    assert_eq!(output(&scratch, "model.onnx"), floats(&[2], &[-3.0, 6.0]));
}

#[test]
fn external_data_that_is_missing_short_or_outside_is_refused() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.path("model/folder")).unwrap();
    scratch.write("other", [0; 8]);
    scratch.write("model/weights", [0; 8]);
    symlink("../other", scratch.path("model/link")).unwrap();
    let absolute = scratch.path("other").display().to_string();
    let outside = "it must lie inside the model's folder";
    for (location, (key, value), cause) in [
        (
            "absent",
            ("", ""),
            "`w`: external data `absent`: cannot read the file",
        ),
        ("../other", ("", ""), outside),
        (&absolute, ("", ""), outside),
        ("link", ("", ""), outside),
        ("folder", ("", ""), "not a regular file"),
        ("weights", ("offset", "4"), "lie outside a file of 8"),
        ("weights", ("offset", "18446744073709551615"), "lie outside"),
        ("weights", ("offset", "-1"), "not a size"),
        ("weights", ("length", "4"), "needs 8 bytes, but has 4"),
    ] {
        scratch.write(
            "model/model.onnx",
            external(&[("location", location), (key, value)]),
        );
        scratch.refuse("check model/model.onnx", cause);
    }
}

#[test]
fn a_sparse_initializer_is_made_dense() {
    let adding_one_at = |index: i64| {
        let indices = Message::default()
            .number(2, 7)
            .number(1, 1)
            .number(7, index);
        let values = weight(&[1]).field(9, float_bytes(&[5.0]));
        let sparse = with(1, values).field(2, indices).number(3, 2);
        model(graph([node("Add", &["x", "w"], "y")]).field(15, sparse))
    };
    let scratch = Scratch::new();
    scratch.write("model.onnx", adding_one_at(1));
    assert_eq!(output(&scratch, "model.onnx"), floats(&[2], &[1.0, 3.0]));
    assert_refused(adding_one_at(2), "the sparse index [2] lies outside");
}

#[test]
fn nodes_may_come_in_any_order_but_not_in_a_cycle() {
    let scratch = Scratch::new();
    scratch.write(
        "model.onnx",
        model(graph([node("Neg", &["a"], "y"), node("Relu", &["x"], "a")])),
    );
    assert_eq!(
        output(&scratch, "model.onnx").values::<f32>().unwrap(),
        [-1.0, 0.0]
    );
    let cycle = [node("Add", &["x", "y"], "a"), node("Relu", &["a"], "y")];
    assert_refused(
        model(graph(cycle)),
        "node y: the graph has a cycle through `a`",
    );
    assert_refused(
        model(graph([node("Relu", &["a"], "y")])),
        "node y: nothing defines `a`",
    );
    let twice = [node("Relu", &["x"], "y"), node("Neg", &["x"], "y")];
    assert_refused(model(graph(twice)), "`y` is defined twice");
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth: usize| {
        let leaf = |node| with(1, node).field(12, with(1, "y"));
        let wrap = |inner, _| {
            let sides = [
                ("then_branch", inner),
                ("else_branch", node("Neg", &["x"], "y")),
            ];
            let sides = sides.map(|(name, node)| with(1, name).number(20, 5).field(6, leaf(node)));
            node("If", &["c"], "y").fields(5, sides)
        };
        let outer = (0..depth).fold(node("Relu", &["x"], "y"), wrap);
        model(graph([outer]).field(11, input("c", 9, &[])))
    };
    let scratch = Scratch::new();
    scratch.write("model.onnx", nested(30));
    scratch.succeed("check model.onnx");
    assert_refused(nested(31), "too deeply: the limit is 30");
    assert_refused(nested(2000), "too deeply: the limit is 30");
}

#[test]
fn functions_that_recur_or_explode_are_refused() {
    let call = |level: usize, from, to| node(&format!("f{level}"), &[from], to).field(7, "local");
    let function = |level: usize, body: Vec<Message>| {
        let import = with(1, "local").number(2, 1);
        let named = with(1, format!("f{level}"))
            .field(10, "local")
            .field(9, import);
        named.field(4, "x").field(5, "y").fields(7, body)
    };
    let caller = || model(graph([call(0, "x", "y")]));
    let recurring = caller().field(25, function(0, vec![call(0, "x", "y")]));
    assert_refused(recurring, "the function `f0` calls itself");
    let doubling = |level| {
        function(
            level,
            vec![call(level + 1, "x", "a"), call(level + 1, "a", "y")],
        )
    };
    let exploding = (caller().fields(25, (0..28).map(doubling)))
        .field(25, function(28, vec![node("Neg", &["x"], "y")]));
    assert_refused(exploding, "local functions expand to more than");
}

#[test]
fn all_missing_ops_and_versions_are_named_at_once() {
    let nodes = [
        node("Frobnicate", &["x"], "a"),
        node("Add", &["a", "a"], "b"),
        node("Gelu", &["b"], "y").field(7, "local"),
    ];
    let all = "3 unsupported ONNX ops: Frobnicate, Add of opset 5 (supported: 6 to 29), local.Gelu";
    assert_refused(model_of_opset(graph(nodes), 5), all);
    let future = model_of_opset(graph([node("Relu", &["x"], "y")]), 99);
    assert_refused(future, "node y: unsupported ONNX op Relu of opset 99");
    let text = graph([node("Relu", &["x"], "y")]).field(11, input("words", 8, &[]));
    assert_refused(
        model(text),
        "the input `words`: the element type string is not supported",
    );
}

#[test]
fn a_long_chain_of_unsorted_nodes_is_accepted() {
    const COUNT: usize = 20_000;
    let name = |at: usize| match at {
        0 => "x".to_owned(),
        COUNT => "y".to_owned(),
        _ => format!("v{at}"),
    };
    // Last first, so that sorting has the whole chain to follow.
    let link = |at| node(["Add", "Mul"][at % 2], &[&name(at), "x"], &name(at + 1));
    let scratch = Scratch::new();
    scratch.write("chain.onnx", model(graph((0..COUNT).rev().map(link))));
    let model = Model::load(scratch.path("chain.onnx")).unwrap();
    assert_eq!(
        model.check(&Options::new()).err().map(|e| e.to_string()),
        None
    );
}
