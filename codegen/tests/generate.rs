//! The generator, from YAML in to Rust out. `INSTA_UPDATE=always` refreshes the snapshots.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use opsmith_codegen::schema::Schema;
use opsmith_codegen::{Generated, Inputs, Registry, generate};
use serde::Deserialize;
use tempfile::TempDir;

const REGISTRY: &str = "../registry";

/// The real registry with the sample entries.
fn samples() -> Generated {
    let inputs = Inputs {
        registry: REGISTRY.into(),
        entries: "tests/entries".into(),
        extensions: Vec::new(),
    };
    generate(&inputs).unwrap()
}

/// A project with a registry of a few ops, which is quick to read.
struct Project(TempDir);

impl Project {
    const OPS: [&str; 9] = [
        "aten::relu(Tensor self) -> Tensor",
        "aten::relu_(Tensor(a!) self) -> Tensor(a!)",
        "aten::neg(Tensor self) -> Tensor",
        "aten::softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
        "aten::cat(Tensor[] tensors, int dim=0) -> Tensor",
        "aten::size(Tensor self) -> int[]",
        "aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)",
        "aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)",
        "prims::sqrt(Tensor self) -> Tensor",
    ];

    fn new(entries: &str) -> Self {
        let project = Self(TempDir::new().unwrap());
        project.registry("registry/pytorch.yaml", "1.0", &Self::OPS);
        project.write("registry/overrides.yaml", "format: 1\noverrides: []");
        project.write("registry/torch-mlir.yaml", "format: 1\nops: {}");
        project.write("dialects/ops.yaml", entries);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn registry(&self, name: &str, release: &str, schemas: &[&str]) {
        let lines: String = schemas
            .iter()
            .map(|schema| format!("- {{schema: {schema:?}}}\n"))
            .collect();
        self.write(
            name,
            &format!("format: 1\npytorch: '{release}'\nops:\n{lines}"),
        );
    }

    /// The output or the error, with paths relative to the project.
    fn generate(&self, extensions: &[&str]) -> Result<Generated, String> {
        let relative = |text: &str| text.replace(&format!("{}/", self.0.path().display()), "");
        let extensions = extensions.iter().map(|name| self.path(name)).collect();
        let inputs = Inputs {
            registry: self.path("registry"),
            entries: self.path("dialects"),
            extensions,
        };
        let mut generated = generate(&inputs).map_err(|error| relative(&error.to_string()))?;
        for text in generated.files.values_mut().chain(&mut generated.warnings) {
            *text = relative(text);
        }
        Ok(generated)
    }
}

#[test]
fn every_schema_prints_back() {
    let registry = Registry::load(&Path::new(REGISTRY).join("pytorch.yaml")).unwrap();
    assert!(registry.ops.len() > 3700);
    for op in registry.ops {
        assert_eq!(op.schema.to_string(), op.text);
    }
    // Forms that only custom ops have.
    for text in [
        "my::f(Tensor($0! -> ) x, Device d=cpu, float[] w=[0.5, 1.], float top=inf) -> ()",
        "my::f(Union(int, str) x, str s=\"a, \\\"b\\\")\") -> (Tensor? y, SymInt n)",
    ] {
        assert_eq!(text.parse::<Schema>().unwrap().to_string(), text);
    }
}

#[test]
fn a_bad_schema_is_an_error() {
    let text = "aten::add.Tensor(Tensor(a -> *)[] self, *, str mode=\"é\", int[2] n=[0, 1]) -> (Tensor, int)";
    for (end, _) in text.char_indices() {
        assert!(text[..end].parse::<Schema>().is_err(), "{}", &text[..end]);
    }
    assert!(
        format!("a::b({}", "(".repeat(100_000))
            .parse::<Schema>()
            .is_err()
    );
    assert_eq!(
        "a::b(int) -> ()".parse::<Schema>().unwrap_err().to_string(),
        "expected an argument name at column 9 of `a::b(int) -> ()`"
    );
}

#[test]
fn manifest() {
    insta::assert_snapshot!(samples().files["manifest.txt"]);
}

#[test]
fn expansions() {
    let generated = samples();
    let names: Vec<_> = generated.files["manifest.txt"]
        .lines()
        .map(|line| line.split(' ').next().unwrap())
        .collect();
    // An id shifts whenever PyTorch adds an op, so the snapshots show its name.
    let named = |file: &str| {
        let pieces = generated.files[file].replace("\n    (", "\n    (OpId(");
        let mut pieces = pieces.split("OpId(");
        let first = pieces.next().unwrap().to_string();
        pieces.fold(first, |text, piece| {
            let (id, rest) = piece.split_at(piece.find([')', ',']).unwrap());
            text + "<"
                + names[id.parse::<usize>().unwrap()]
                + ">"
                + rest.strip_prefix(')').unwrap_or(rest)
        })
    };
    insta::assert_snapshot!("typed", generated.files["typed.rs"]);
    insta::assert_snapshot!("lowerings", named("entries/samples_yaml.rs"));
    insta::assert_snapshot!(
        "entry_tables",
        ["entries.rs", "views.rs", "calls.rs"].map(named).join("\n")
    );
}

#[test]
fn output_is_deterministic_and_written_only_when_changed() {
    let (first, folder) = (samples(), TempDir::new().unwrap());
    assert!(first == samples());
    first.write(folder.path()).unwrap();
    let table = fs::File::options()
        .write(true)
        .open(folder.path().join("table.rs"))
        .unwrap();
    table.set_modified(std::time::UNIX_EPOCH).unwrap();
    first.write(folder.path()).unwrap();
    assert_eq!(
        table.metadata().unwrap().modified().unwrap(),
        std::time::UNIX_EPOCH
    );
}

#[test]
fn traits_agree_with_torch_mlir_unless_overridden() {
    #[derive(Deserialize)]
    struct TorchMlir {
        ops: BTreeMap<String, Definition>,
    }
    #[derive(Deserialize)]
    struct Definition {
        traits: Vec<String>,
    }
    let text = fs::read_to_string(Path::new(REGISTRY).join("torch-mlir.yaml")).unwrap();
    let theirs: TorchMlir = serde_yaml::from_str(&text).unwrap();

    let mut compared = 0;
    let generated = samples();
    for line in generated.files["manifest.txt"].lines() {
        let words: Vec<_> = line.split(' ').collect();
        let Some(definition) = theirs.ops.get(words[0]) else {
            continue;
        };
        let value_semantics = words.contains(&"pure") || words.contains(&"value_semantics");
        let mut ours = vec!["AllowsTypeRefinement"];
        ours.extend(value_semantics.then_some("HasValueSemantics"));
        ours.extend((value_semantics || words.contains(&"read_only")).then_some("ReadOnly"));
        compared += 1;
        if ours != definition.traits {
            assert!(
                words.contains(&"overridden"),
                "{line}: torch-mlir has {:?}",
                definition.traits
            );
        }
    }
    assert!(compared > 750);
}

#[test]
fn bad_entries_name_file_line_and_op() {
    let cases = [
        "sofmax.int:\n  body: self",
        "softmax:\n  body: self",
        "aten.relu:\n  body: self",
        "prims.sqrt:\n  body: self",
        "relu_:\n  body: self",
        "relu:\n  body: self\n\n# Again.\nneg, relu:\n  body: self",
        "relu:\n  body: self\nrelu:\n  body: self",
        "relu:\n  body: self\n  pointwise: self",
        "neg:\n  body: self\nrelu:\n  bdoy: self",
        "relu: self",
        "relu:\n  body: let x: Tensor = self; x",
        "relu:\n  body: |\n    let x = self;\n    let = x;\n    x",
        "relu:\n  body: |\n    let x = self;\n    (x + 1",
        "relu:\n  body: |\n    let x = self;\n    x +",
        "relu:\n  body: ''",
        "relu:\n  body: self\n  dtype: bool",
        "relu:\n  pointwise: self\n  dtype: int to float",
        "relu:\n  pointwise: self\n  promote: [slef]",
        "cat:\n  pointwise: tensors",
        "relu:\n  body: |\n    let x = self;\n    aten::softmax(x, 0)",
        "relu:\n  body: aten::neg(self)",
        "relu:\n  same_as: neg",
        "relu:\n  same_as: neg\nneg:\n  same_as: relu",
        "softmax.int:\n  same_as: relu",
        "relu:\n  same_as: softmax.int",
        "relu:\n  same_as: cat",
        "relu:\n  body: self\n  inverse: new",
        "view:\n  view: self\n  inverse: view(new, sise)",
        "view:\n  view: self\n  inverse: view(new)",
        "view:\n  view: self\n  inverse: view(new, self)",
        "view:\n  view: self\n  inverse: transpose(new, 0, 1)",
        "view:\n  view: self\n  inverse: size(new)",
        "view:\n  view: self\n  inverse: relu_(new)",
        "view:\n  view: self\n  inverse: view(self, size)",
        "view:\n  view: self\n  inverse: new + 1",
        "neg:\n  body: self\nsoftmax.int:\n  body: self",
        "softmax.int:\n  body: f(self.dtype(), dim, dtype::F32)",
        "softmax.int:\n  body: f(self, 0..dim)\n  ignores: [dtpye]",
        "softmax.int:\n  body: f(self, dim)\n  ignores: [dim, dtype]",
        "relu:\n  same_as: neg\n  ignores: [self]",
        "rleu:\n  body: self\nngt:\n  body: self",
    ];
    let report = cases.map(|entries| {
        format!(
            "{entries}\n=> {}\n",
            Project::new(entries).generate(&[]).unwrap_err()
        )
    });
    insta::assert_snapshot!(report.join("\n"));
}

#[test]
fn windows_line_endings_and_byte_order_marks_change_nothing() {
    let entries =
        "# Two ops.\nneg:\n  pointwise: -self\nrelu:\n  body: |\n    let x = self;\n    x\n";
    let project = Project::new(entries);
    let expected = project.generate(&[]).unwrap();
    for name in [
        "dialects/ops.yaml",
        "registry/pytorch.yaml",
        "registry/overrides.yaml",
    ] {
        let text = fs::read_to_string(project.path(name)).unwrap();
        project.write(name, &format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    assert!(project.generate(&[]).unwrap() == expected);
}

#[test]
fn entries_keep_their_baseline_signatures_in_another_release() {
    let project = Project::new("relu:\n  body: self\ncat:\n  body: concat(tensors, dim)");
    fs::rename(
        project.path("registry/pytorch.yaml"),
        project.path("registry/baseline.yaml"),
    )
    .unwrap();
    let release = [
        "aten::cat(Tensor[] tensors, int dim=-1, bool strict=False) -> Tensor",
        "aten::neg(Tensor self, bool twice) -> Tensor",
        "aten::fresh() -> int",
    ];
    project.registry("registry/pytorch.yaml", "2.0", &release);

    let generated = project.generate(&[]).unwrap();
    for text in [
        "\"2.0\"",
        Project::OPS[0],
        "aten::cat(Tensor[] tensors, int dim=-1) -> Tensor",
        release[1],
        release[2],
    ] {
        assert!(generated.files["table.rs"].contains(text), "{text}");
    }
    assert_eq!(
        generated.warnings,
        [
            "dialects/ops.yaml:3: aten.cat: the signature differs in PyTorch 2.0; keeping the one that the entry was written for"
        ]
    );

    fs::remove_file(project.path("registry/baseline.yaml")).unwrap();
    assert!(
        project
            .generate(&[])
            .unwrap_err()
            .starts_with("dialects/ops.yaml:1: aten.relu: no op `aten.relu`")
    );
}

#[test]
fn a_symbolic_argument_stays_symbolic_in_a_release_where_it_is_not() {
    let project = Project::new("view:\n  view: self.reshaped(size)");
    project.registry(
        "old/registry/pytorch.yaml",
        "0.9",
        &["aten::view(Tensor(a) self, int[] size) -> Tensor(a)"],
    );
    let files = project.generate(&["old"]).unwrap().files;
    assert!(files["entries/ops_yaml.rs"].contains("let size: Dims"));
}

#[test]
fn an_extension_adds_ops_entries_and_helpers() {
    let project = Project::new("relu:\n  body: self");
    project.registry(
        "mine/registry/pytorch.yaml",
        "3.0",
        &["my::gate(Tensor x, int type) -> Tensor"],
    );
    project.write(
        "mine/dialects/ops.yaml",
        "my::gate:\n  body: helper(aten::relu(x), r#type)",
    );
    project.write("mine/dialects/helpers/mod.rs", "");

    let files = project.generate(&["mine"]).unwrap().files;
    assert!(files["table.rs"].contains("PYTORCH_VERSION: &str = \"1.0\""));
    assert!(files["entries.rs"].contains("#[path = \"mine/dialects/helpers/mod.rs\"]"));
    assert!(files["entries/file_1_ops_yaml.rs"].contains("let r#type: i64"));
    assert_eq!(
        project.generate(&["absent"]).unwrap_err(),
        "absent: an extension needs registry/pytorch.yaml or dialects/"
    );
}

#[test]
fn bad_registries_and_overrides_are_errors() {
    let error = |name, text| {
        let project = Project::new("");
        project.write(name, text);
        project.generate(&[]).unwrap_err()
    };
    assert_eq!(
        error("registry/pytorch.yaml", "format: 2"),
        "registry/pytorch.yaml: format 2 is not supported; expected 1"
    );
    assert_eq!(
        error(
            "registry/overrides.yaml",
            "format: 1\noverrides: [{ops: [veiw], aliasing: maybe, cause: Why.}]"
        ),
        "registry/overrides.yaml: no op `aten.veiw`; closest is `aten.view`"
    );
    assert_eq!(
        error(
            "registry/overrides.yaml",
            "format: 1\noverrides: [{ops: [view], aliasing: maybe, cause: ''}]"
        ),
        "registry/overrides.yaml: view: an override needs a cause"
    );
}

#[test]
fn the_example_extension_generates() {
    let inputs = Inputs {
        registry: REGISTRY.into(),
        entries: "../dialects/torch".into(),
        extensions: vec!["../examples/custom-op".into()],
    };
    assert!(generate(&inputs).unwrap().files["calls.rs"].contains("pub fn softcap("));
}
