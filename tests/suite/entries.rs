//! Several entries in one model, and weights that are stored once.

use std::fs;

use opsmith::dialect::{Builder, Value, aten};
use opsmith::{DType, Emit, ErrorKind, Model, Options, Pipeline, Tensor};

use crate::common::{Scratch, example, floats, noise};

const ROWS: usize = 96;
const DEPTH: usize = 1024;

/// Whole numbers, so that every order of a sum gives the same.
fn table() -> Vec<f32> {
    noise(ROWS * DEPTH, 0.5)
        .iter()
        .map(|it| (it * 4.0).round())
        .collect()
}

fn with_table(
    dtype: DType,
    shape: &[usize],
    body: impl FnOnce(&mut Builder, Value, Value) -> Value,
) -> Model {
    let (mut function, shape) = (Builder::new("f"), shape.iter().copied().map(Some));
    let x = function.argument("x", dtype, &shape.collect::<Vec<_>>());
    let table = function.tensor(floats(&[ROWS, DEPTH], &table()));
    let result = body(&mut function, x, table);
    Model::from_module(function.finish(&[result]).unwrap(), "model")
}

/// The products of these rows of the table with all of its rows.
fn products(rows: impl Iterator<Item = usize>) -> Vec<f32> {
    let table = table();
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let each = |row: usize| {
        table
            .chunks(DEPTH)
            .map(|other| dot(&table[row * DEPTH..], other))
            .collect::<Vec<_>>()
    };
    rows.flat_map(each).collect()
}

/// How many times the table would fit in the model's weights file.
fn copies(model: &Model, options: &Options) -> usize {
    let scratch = Scratch::new();
    model
        .save(
            Emit::Object,
            scratch.path("model.o"),
            &options.clone().separate_weights(true),
        )
        .unwrap();
    fs::read(scratch.path("model.weights")).unwrap().len() / (4 * ROWS * DEPTH)
}

#[test]
fn entries_with_one_row_and_with_many_share_a_weight() {
    let linear = |rows| {
        with_table(DType::F32, &[rows, DEPTH], |function, x, table| {
            aten::linear(function, x, table, None)
        })
    };
    let model = Model::join([("many", linear(90)), ("one", linear(1))]).unwrap();
    for pipeline in [Pipeline::Tuned, Pipeline::Reference] {
        let options = Options::new().pipeline(pipeline);
        assert_eq!(copies(&model, &options), 1);
        let compiled = model.compile(&options).unwrap();
        for (entry, rows) in [("one", 1), ("many", 90)] {
            let x = floats(&[rows, DEPTH], &table()[..rows * DEPTH]);
            let found = compiled.call(entry, [(&x).into()]).unwrap();
            assert_eq!(
                found[0].values::<f32>().unwrap(),
                products(0..rows),
                "{entry}"
            );
        }
    }
}

#[test]
fn a_tied_embedding_is_stored_once() {
    for count in [1, 90] {
        let model = with_table(DType::I64, &[count], |function, tokens, table| {
            let rows = aten::embedding(function, table, tokens, None, None, None);
            aten::linear(function, rows, table, None)
        });
        assert_eq!(copies(&model, &Options::new()), 1);
        let tokens: Vec<i64> = (0..count as i64)
            .map(|it| (it * 37 + 95) % ROWS as i64)
            .collect();
        let found = model
            .compile(&Options::new())
            .unwrap()
            .run(&mut [Tensor::from_slice(&[count], &tokens).unwrap()])
            .unwrap();
        assert_eq!(
            found[0].values::<f32>().unwrap(),
            products(tokens.iter().map(|&it| it as usize))
        );
    }
}

#[test]
fn an_encoder_looks_up_in_the_table_that_a_decoder_multiplies_by() {
    let encoder = with_table(DType::I64, &[1], |function, tokens, table| {
        aten::embedding(function, table, tokens, None, None, None)
    });
    let decoder = with_table(DType::F32, &[1, DEPTH], |function, x, table| {
        aten::linear(function, x, table, None)
    });
    let model = Model::join([("encode", encoder), ("decode", decoder)]).unwrap();
    assert_eq!(copies(&model, &Options::new()), 1);
    let (compiled, token) = (
        model.compile(&Options::new()).unwrap(),
        Tensor::from_slice(&[1], &[77_i64]).unwrap(),
    );
    let row = compiled.call("encode", [(&token).into()]).unwrap();
    let found = compiled.call("decode", [(&row[0]).into()]).unwrap();
    assert_eq!(found[0].values::<f32>().unwrap(), products(77..78));
}

#[test]
fn the_methods_of_an_object_share_its_slots() {
    let text = r#"
      torch.class_type @c {
        torch.attr private "total" : !torch.tensor
        torch.attr private "scale" : !torch.float
        torch.method "add", @add
        torch.method "read", @read
      }
      func.func private @add(%self: !torch.nn.Module<"c">, %x: !torch.vtensor<[2],f32>) {
        %one = torch.constant.int 1
        %total = torch.prim.GetAttr %self["total"] : !torch.nn.Module<"c"> -> !torch.tensor
        %0 = torch.aten.add_.Tensor %total, %x, %one : !torch.tensor, !torch.vtensor<[2],f32>, !torch.int -> !torch.tensor
        %half = torch.constant.float 0.5
        torch.prim.SetAttr %self["scale"] = %half : !torch.nn.Module<"c">, !torch.float
        return
      }
      func.func private @read(%self: !torch.nn.Module<"c">) -> !torch.tensor {
        %total = torch.prim.GetAttr %self["total"] : !torch.nn.Module<"c"> -> !torch.tensor
        %scale = torch.prim.GetAttr %self["scale"] : !torch.nn.Module<"c"> -> !torch.float
        %0 = torch.aten.mul.Scalar %total, %scale : !torch.tensor, !torch.float -> !torch.tensor
        return %0 : !torch.tensor
      }
      %first = torch.tensor.literal(dense<[1.0, 2.0]> : tensor<2xf32>) : !torch.tensor
      %whole = torch.constant.float 1.0
      %object = torch.nn_module {
        torch.slot "total", %first : !torch.tensor
        torch.slot "scale", %whole : !torch.float
      } : !torch.nn.Module<"c">"#;
    let model = Model::parse(text, "object").unwrap();
    let compiled = model
        .compile(&Options::new().entries(["add", "read"]))
        .unwrap();
    compiled.run(&mut [floats(&[2], &[10.0, 20.0])]).unwrap();
    assert_eq!(
        compiled.call("read", []).unwrap(),
        [floats(&[2], &[5.5, 11.0])]
    );
}

#[test]
fn texts_keep_their_own_constants() {
    let adding = |values: &str| {
        let text = format!(
            "func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {{
              %c = arith.constant dense<[{values}]> : tensor<2xf32>
              %y = arith.addf %x, %c : tensor<2xf32>
              return %y : tensor<2xf32>
            }}"
        );
        Model::parse(&text, "adding").unwrap()
    };
    let model = Model::join([("a", adding("1.0, 2.0")), ("b", adding("3.0, 4.0"))]).unwrap();
    let (compiled, x) = (
        model.compile(&Options::new()).unwrap(),
        floats(&[2], &[10.0; 2]),
    );
    let found = ["a", "b"].map(|entry| compiled.call(entry, [(&x).into()]).unwrap().remove(0));
    assert_eq!(
        found,
        [floats(&[2], &[11.0, 12.0]), floats(&[2], &[13.0, 14.0])]
    );
    let error = compiled.call("c", []).unwrap_err();
    assert_eq!(
        error.cause(),
        r#"the model has no entry "c", only ["a", "b"]"#
    );
}

#[test]
fn buffers_of_one_name_must_agree() {
    let text =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/c/counter.mlir")).unwrap();
    let [first, second] = [text.clone(), text.replace("100.0", "101.0")]
        .map(|text| Model::parse(&text, "counter").unwrap());
    let error = Model::join([("a", first), ("b", second)])
        .unwrap()
        .compile(&Options::new())
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidModel);
    assert!(
        error
            .to_string()
            .contains("`total`: it starts with other values in the entry `b` than in `a`"),
        "{error}"
    );
}

#[test]
fn the_command_names_entries_after_their_files() {
    let scratch = Scratch::new();
    fs::copy(example("model.pt2"), scratch.path("encoder.pt2")).unwrap();
    scratch.succeed("compile encoder.pt2 decoder=encoder.pt2 --emit obj -o both.o");
    let header = fs::read_to_string(scratch.path("both.h")).unwrap();
    assert!(
        header.contains("Entry 0, \"encoder\"") && header.contains("Entry 1, \"decoder\""),
        "{header}"
    );
    scratch.refuse(
        "compile encoder.pt2 encoder.pt2 --emit obj -o both.o",
        "two entries are called \"encoder\"",
    );
    scratch.refuse(
        "compile encoder.pt2 b=encoder.pt2 --emit linalg",
        "linalg text has one entry",
    );
    scratch.refuse(
        "compile encoder.pt2 b=encoder.pt2 --emit obj --abi memref -o both.o",
        "has one entry",
    );
    scratch.refuse(
        "compile a=encoder.pt2 b=missing.pt2 --emit obj -o both.o",
        "missing.pt2: cannot read",
    );
    scratch.succeed("compile encoder.pt2 b=encoder.pt2 --entry b --emit linalg");
    scratch.write("history.mlir", include_str!("../c/history.mlir"));
    let listed = scratch.succeed("check history.mlir --entry append --entry total");
    assert!(
        listed.ends_with("entry total\ninputs\noutputs\n  output_0: float32[2]\n"),
        "{listed}"
    );
}
