//! Linalg, TOSA and StableHLO text, and the options that all text takes.
//!
//! MLIR's own tool validates TOSA and lowers it. It cannot read StableHLO, whose results
//! `make interop` checks with IREE.

use opsmith::{Emit, Model, Opt, Options, Pipeline, Result, Tensor, files};

use crate::common::{Scratch, assert_near, example, floats, mlir_opt};
use crate::ops;

const TOSA_PASSES: &str = "--pass-pipeline=builtin.module(tosa-attach-target{\
    specification_version=1.1.draft level=none profiles=pro_int,pro_fp \
    extensions=bf16,int16,int64,controlflow},tosa-validate{strict-op-spec-alignment},\
    func.func(tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg),tosa-to-arith,tosa-to-tensor,\
    canonicalize)";

fn text(model: &Model, kind: Emit, options: &Options) -> Result<String> {
    Ok(String::from_utf8(model.emit(kind, options)?).unwrap())
}

/// What MLIR makes of `text`.
fn reread(text: &str, kind: Emit) -> Model {
    let text = match kind {
        Emit::Tosa => mlir_opt(text, &[TOSA_PASSES]),
        _ => text.to_owned(),
    };
    Model::parse(&text, "text").unwrap()
}

fn run(model: &Model, inputs: &[Tensor]) -> Vec<Tensor> {
    let compiled = model.compile(&Options::new().pipeline(Pipeline::Reference));
    compiled.unwrap().run(&mut inputs.to_vec()).unwrap()
}

fn tensors(path: impl AsRef<std::path::Path>) -> Vec<Tensor> {
    let named = files::read_tensors(path).unwrap();
    named.into_iter().map(|(_, tensor)| tensor).collect()
}

fn torch_op(op: &str, operands: &[&str], result: &str, constants: &str) -> Model {
    let tensor = |ty: &&str| format!("!torch.vtensor<{ty}>");
    let arguments = operands.iter().map(tensor).enumerate();
    let arguments: Vec<_> = arguments.map(|(n, ty)| format!("%x{n}: {ty}")).collect();
    let (arguments, result) = (arguments.join(", "), tensor(&result));
    let op = (0..operands.len()).fold(op.to_owned(), |op, n| {
        op.replace(&format!("T{n}"), &tensor(&operands[n]))
    });
    let text = format!(
        "func.func @f({arguments}) -> {result} {{
          {constants}
          %y = torch.aten.{op} -> {result} loc(\"net.py\":7:1)
          return %y : {result}
        }}"
    );
    Model::parse(&text, "op.mlir").unwrap()
}

#[test]
fn linalg_text_agrees_with_pytorch() {
    let passed = ops::check_as_text(23, |model| {
        Some(reread(
            &text(model, Emit::Linalg, &Options::new()).ok()?,
            Emit::Linalg,
        ))
    });
    assert!(passed > 0.99, "{passed}");
}

#[test]
fn tosa_agrees_with_pytorch() {
    let passed = ops::check_as_text(17, |model| {
        Some(reread(
            &text(model, Emit::Tosa, &Options::new()).ok()?,
            Emit::Tosa,
        ))
    });
    assert!(passed > 0.5, "{passed}");
}

#[test]
fn layers_keep_their_names() {
    let cnn = Model::load(example("model.pt2")).unwrap();
    for (kind, names) in [
        (
            Emit::Linalg,
            [
                "linalg.conv_2d_nchw_fchw",
                "linalg.pooling_nchw_max",
                "linalg.matmul",
            ],
        ),
        (
            Emit::Tosa,
            ["tosa.conv2d", "tosa.max_pool2d", "tosa.matmul"],
        ),
        (
            Emit::StableHlo,
            [
                "stablehlo.convolution",
                "stablehlo.reduce_window",
                "stablehlo.dot_general",
            ],
        ),
    ] {
        let written = text(&cnn, kind, &Options::new()).unwrap();
        assert!(
            names.iter().all(|name| written.contains(name)),
            "{written:.4000}"
        );
        assert!(!written.contains("gather") && !written.contains("tensor.extract "));
    }
    // The channels stay last from the first layer on.
    let tosa = text(&cnn, Emit::Tosa, &Options::new()).unwrap();
    assert!(tosa.matches("tosa.transpose").count() <= 2, "{tosa:.6000}");
}

#[test]
fn a_quantised_product_is_one_of_bytes() {
    let source = r#"func.func @f(%a: tensor<2x3xui8>, %b: tensor<3x2xi8>) -> tensor<2x2xi32> {
      %zero = "onnx.Constant"() {value = dense<100> : tensor<ui8>} : () -> tensor<ui8>
      %y = "onnx.MatMulInteger"(%a, %b, %zero) : (tensor<2x3xui8>, tensor<3x2xi8>, tensor<ui8>) -> tensor<2x2xi32>
      return %y : tensor<2x2xi32>
    }"#;
    let model = Model::parse(source, "product").unwrap();
    // Text has no unsigned types, so 255 is passed as its bits.
    let inputs = [
        Tensor::from_slice(&[2, 3], &[-1_i8, 0, 100, 101, 102, 103]).unwrap(),
        Tensor::from_slice(&[3, 2], &[127_i8, -128, 1, 2, 3, 4]).unwrap(),
    ];
    for (kind, op) in [
        (Emit::Linalg, "linalg.matmul"),
        (Emit::Tosa, "tosa.matmul"),
        (Emit::StableHlo, "dot_general"),
    ] {
        let written = text(&model, kind, &Options::new()).unwrap();
        let product = written.lines().find(|line| line.contains(op)).unwrap();
        assert!(
            product.contains("2x3xi8>, tensor<") && product.ends_with("2x2xi32>"),
            "{product}"
        );
        if kind != Emit::StableHlo {
            let found = run(&reread(&written, kind), &inputs);
            assert_eq!(
                found[0].values::<i32>().unwrap(),
                [19585, -20040, 138, -112]
            );
        }
    }
}

#[test]
fn a_hidden_value_adds_nothing_to_attention() {
    let model = torch_op(
        "scaled_dot_product_attention %x0, %x0, %x1, %none, %zero, %true, %none, %false : \
         T0, T0, T1, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool",
        &["[1,2,2],f32"; 2],
        "[1,2,2],f32",
        "%none = torch.constant.none\n%zero = torch.constant.float 0.0
         %true = torch.constant.bool true\n%false = torch.constant.bool false",
    );
    for kind in [Emit::Linalg, Emit::Tosa] {
        let written = reread(&text(&model, kind, &Options::new()).unwrap(), kind);
        for last in [5.0, f32::INFINITY] {
            let inputs = [
                floats(&[1, 2, 2], &[0.0; 4]),
                floats(&[1, 2, 2], &[1.0, 2.0, 3.0, last]),
            ];
            let expected = [1.0, 2.0, 2.0, 1.0 + last / 2.0];
            assert_eq!(run(&written, &inputs)[0].values::<f32>().unwrap(), expected);
        }
        let unchecked = text(&model, kind, &Options::new().run_time_checks(false)).unwrap();
        assert!(!unchecked.contains("if"), "{unchecked}");
    }
}

#[test]
fn what_a_dialect_cannot_say_is_refused_with_the_op() {
    for (model, cause) in [
        (
            torch_op("exp %x0 : T0", &["[3],f64"], "[3],f64", ""),
            "aten.exp: TOSA has no float64",
        ),
        (
            torch_op(
                "fmod.Tensor %x0, %x1 : T0, T1",
                &["[3],f32"; 2],
                "[3],f32",
                "",
            ),
            "aten.fmod.Tensor: TOSA has no exact remainder",
        ),
        (
            torch_op("nonzero %x0 : T0", &["[3],f32"], "[?,1],si64", ""),
            "aten.nonzero: TOSA has no",
        ),
        (
            torch_op("bitwise_not %x0 : T0", &["[3],ui8"], "[3],ui8", ""),
            "aten.bitwise_not: TOSA has no uint8",
        ),
    ] {
        let error = model
            .emit(Emit::Tosa, &Options::new())
            .unwrap_err()
            .to_string();
        assert!(error.contains(&format!("net.py:7:1: {cause}")), "{error}");
        assert!(model.emit(Emit::StableHlo, &Options::new()).is_ok());
    }
}

#[test]
fn checks_can_be_left_out_and_locations_put_in() {
    let model = torch_op(
        "index_select %x0, %zero, %x1 : T0, !torch.int, T1",
        &["[3],f32", "[2],si64"],
        "[2],f32",
        "%zero = torch.constant.int 0",
    );
    let inputs = [
        floats(&[3], &[1.0, 2.0, 3.0]),
        Tensor::from_slice(&[2], &[2_i64, 0]).unwrap(),
    ];
    let options = Options::new().run_time_checks(false).locations(true);
    for kind in [Emit::Torch, Emit::Linalg, Emit::Tosa, Emit::StableHlo] {
        let (plain, chosen) = (
            text(&model, kind, &Options::new()).unwrap(),
            text(&model, kind, &options).unwrap(),
        );
        assert!(
            !plain.contains("loc(") && chosen.contains(r#""net.py":7:1"#),
            "{chosen}"
        );
        assert_eq!(plain.contains("is a status"), kind != Emit::Torch);
        match kind {
            Emit::StableHlo => drop(mlir_opt(&chosen, &["--allow-unregistered-dialect"])),
            _ => assert_eq!(
                run(&reread(&chosen, kind), &inputs),
                [floats(&[2], &[3.0, 1.0])]
            ),
        }
    }
    let error = model
        .compile(&options.locations(false))
        .unwrap_err()
        .to_string();
    assert!(error.contains("can do without run-time checks"), "{error}");
}

#[test]
fn weights_go_beside_the_text() {
    let scratch = Scratch::new();
    std::fs::copy(example("model.pt2"), scratch.path("cnn.pt2")).unwrap();
    let expected = tensors(example("expected.safetensors"));
    for (name, kind) in [
        ("torch", Emit::Torch),
        ("linalg", Emit::Linalg),
        ("tosa", Emit::Tosa),
    ] {
        scratch.succeed(&format!(
            "compile cnn.pt2 --emit {name} --weights file -o cnn.mlir"
        ));
        let written = std::fs::read_to_string(scratch.path("cnn.mlir")).unwrap();
        assert!(!written.contains("dense_resource"));
        let weights = files::read_tensors(scratch.path("cnn.weights.safetensors")).unwrap();
        let mut inputs = tensors(example("inputs.safetensors"));
        for rest in written.split("opsmith.weight = \"").skip(1) {
            let is_named = |it: &&(String, Tensor)| rest.starts_with(&format!("{}\"", it.0));
            inputs.push(weights.iter().find(is_named).unwrap().1.clone());
        }
        let found = run(&reread(&written, kind), &inputs);
        assert_near(found[0].values().unwrap(), expected[0].values().unwrap());
    }
    scratch.refuse("compile cnn.pt2 --emit tosa --weights file", "in a folder");
    scratch.write_tensors(
        "own.weights.safetensors",
        &[("layer", floats(&[1], &[1.0]))],
    );
    scratch.refuse(
        "compile cnn.pt2 --emit tosa --weights file -o own.mlir",
        "will not replace it",
    );
    assert!(!scratch.path("own.mlir").exists());
}

#[test]
fn opt_has_a_pass_for_each_dialect() {
    let source = text(
        &torch_op("tanh %x0 : T0", &["[3],f32"], "[3],f32", ""),
        Emit::Torch,
        &Options::new(),
    )
    .unwrap();
    for dialect in ["tosa", "stablehlo"] {
        let (mut opt, mut output) = (Opt::default(), Vec::new());
        opt.add_pass(&format!("convert-torch-to-{dialect}"))
            .unwrap();
        opt.run(&source, "tanh.mlir", &mut output, &mut std::io::sink())
            .unwrap();
        let output = String::from_utf8(output).unwrap();
        assert!(
            output.contains(&format!("\"{dialect}.tanh\"(%0)")),
            "{output}"
        );
    }
}
