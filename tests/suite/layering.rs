//! Holds the sources to the layers that docs/architecture.md describes, and the public names to
//! their paths.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};

/// A folder may name only those before it.
const LAYERS: [&str; 22] = [
    "loops",
    "ops",
    "ir",
    "front::evaluate",
    "front::import",
    "front::passes",
    "front::lower",
    "front::quantize",
    "back::threads",
    "back::progress",
    "back::llvm",
    "back::targets",
    "back::schedule",
    "back::mlir",
    "back::device",
    "back::package",
    "api::registry",
    "api::dialect",
    "api::cache",
    "api::model",
    "api::opt",
    "api::build",
];

/// What a folder may not name besides: a crate, one of ours, or the namespace of PyTorch's ops.
const FORBIDDEN: [(&str, &[&str]); 3] = [
    ("back", &["ops", "ir", "front", "aten", "prim"]),
    ("loops", &["aten", "prim"]),
    ("front::lower", &["front::import", "front::passes"]),
];

/// Only this folder may name MLIR's crates.
const MLIR: (&str, [&str; 2]) = ("back::mlir", ["melior", "mlir_sys"]);

/// Files beside each other that do depend on one another.
const CIRCLES: [&str; 4] = [
    // An index may load an element, whose own index is a formula.
    "loops: dims element rewrite symbolic",
    // The recorder makes tensors, whose methods record.
    "loops::vocabulary: checks complex primitives random recorder tensor",
    // So does the emitter of torch ops, and a size may be a tensor's value.
    "front::passes::onnx: emit operand sizes tensor",
    // A node runs its subgraphs.
    "front::passes::onnx: node support walk",
];

type Name = Vec<String>;

/// The paths in a file as they are written, and which of them a `use` gives a name in the module.
#[derive(Default)]
struct Paths {
    named: Vec<Name>,
    imported: Vec<Name>,
    /// How many modules deep in the file the walk is.
    depth: usize,
}

impl Paths {
    fn add(&mut self, path: Name) {
        let own = path
            .iter()
            .take(self.depth)
            .take_while(|it| *it == "super")
            .count();
        self.named.push(path[own..].to_vec());
    }

    fn tree(&mut self, tree: &syn::UseTree, mut path: Name) {
        match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.tree(&step.tree, path);
            }
            syn::UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|item| self.tree(item, path.clone()));
            }
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. })
                if ident != "self" =>
            {
                path.push(ident.to_string());
            }
            _ => {}
        }
        self.imported
            .extend((self.depth == 0).then(|| path.clone()));
        self.add(path);
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.tree(&item.tree, Vec::new());
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.ident != "tests" {
            self.depth += 1;
            visit::visit_item_mod(self, item);
            self.depth -= 1;
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.add(
                path.segments
                    .iter()
                    .map(|it| it.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments = call.parse_body_with(
            syn::punctuated::Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated,
        );
        arguments
            .iter()
            .flatten()
            .for_each(|argument| self.visit_expr(argument));
        self.visit_path(&call.path);
    }
}

/// The library's files by their modules' names.
#[derive(Default)]
struct Sources(BTreeMap<Name, Paths>);

fn split(name: &str) -> Name {
    name.split("::").map(str::to_owned).collect()
}

impl Sources {
    fn read() -> Self {
        let mut sources = Self::default();
        sources.folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
        sources
    }

    fn folder(&mut self, folder: &Path, module: &[String]) {
        for path in fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let child = [module, &[stem.to_owned()]].concat();
            match stem {
                "cli" | "lib" | "tests" | "fuzzing" => {}
                _ if path.is_dir() => self.folder(&path, &child),
                _ if path.extension().is_none_or(|it| it != "rs") => {}
                "mod" => self.add(module.to_vec(), &fs::read_to_string(&path).unwrap()),
                _ => self.add(child, &fs::read_to_string(&path).unwrap()),
            }
        }
    }

    fn add(&mut self, module: Name, text: &str) {
        self.0
            .entry(module)
            .or_default()
            .visit_file(&syn::parse_file(text).unwrap());
    }

    /// The file that defines what `path` means in `module`, unless that is another crate's or local.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<Name> {
        let mut place = module.to_vec();
        for (position, step) in path.iter().enumerate() {
            let child = [&place[..], std::slice::from_ref(step)].concat();
            match step.as_str() {
                "crate" => place.clear(),
                "super" => drop(place.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => place = child,
                _ if position == 0 => return None,
                _ => {
                    let mut imports = self.0.get(&place).into_iter().flat_map(|it| &it.imported);
                    let source = imports.find(|import| import.last() == Some(step));
                    return source
                        .and_then(|import| self.resolve(&place, import))
                        .or(Some(place));
                }
            }
        }
        Some(place)
    }

    fn faults(&self) -> BTreeSet<String> {
        let layer = |name: &Name| LAYERS.iter().position(|it| name.starts_with(&split(it)));
        let (mut faults, mut edges) = (BTreeSet::new(), BTreeMap::<Name, BTreeSet<Name>>::new());
        for (module, paths) in &self.0 {
            let own = module.join("::");
            if layer(module).is_none() && !paths.named.is_empty() {
                faults.insert(format!("{own} is in no layer"));
            }
            let forbidden = FORBIDDEN
                .iter()
                .filter(|(folder, _)| module.starts_with(&split(folder)));
            let mut forbidden: Vec<_> = forbidden
                .flat_map(|(_, names)| names.iter().copied().map(split))
                .collect();
            forbidden.extend(
                MLIR.1
                    .map(split)
                    .into_iter()
                    .filter(|_| !module.starts_with(&split(MLIR.0))),
            );
            for path in &paths.named {
                let target = self.resolve(module, path);
                let name = target.as_ref().unwrap_or(path);
                // A name of the crate's root would hide the layer that it comes from.
                let is_backward = target
                    .as_ref()
                    .is_some_and(|it| it.is_empty() || layer(it) > layer(module));
                if is_backward || forbidden.iter().any(|it| name.starts_with(it)) {
                    faults.insert(format!("{own} may not name {}", path.join("::")));
                }
                let Some(target) = target else { continue };
                let common = module
                    .iter()
                    .zip(&target)
                    .take_while(|(a, b)| a == b)
                    .count();
                if common < module.len().min(target.len()) {
                    edges
                        .entry(module[..=common].to_vec())
                        .or_default()
                        .insert(target[..=common].to_vec());
                }
            }
        }
        let circles = circles(&edges);
        let listed = CIRCLES.map(str::to_owned).into();
        faults.extend(
            circles
                .difference(&listed)
                .map(|it| format!("a circle in {it}")),
        );
        faults.extend(
            listed
                .difference(&circles)
                .map(|it| format!("no circle in {it}")),
        );
        faults
    }
}

fn circles(edges: &BTreeMap<Name, BTreeSet<Name>>) -> BTreeSet<String> {
    let reached = |start: &Name| {
        let (mut seen, mut open) = (BTreeSet::new(), Vec::from_iter(&edges[start]));
        while let Some(next) = open.pop() {
            if seen.insert(next) {
                open.extend(edges.get(next).into_iter().flatten());
            }
        }
        seen
    };
    let reach: BTreeMap<_, _> = edges.keys().map(|it| (it, reached(it))).collect();
    let circle = |(&file, others): (&&Name, &BTreeSet<&Name>)| {
        let members = others
            .iter()
            .filter(|other| reach.get(**other).is_some_and(|it| it.contains(file)));
        let names: Vec<_> = members.map(|it| it[it.len() - 1].as_str()).collect();
        (!names.is_empty())
            .then(|| format!("{}: {}", file[..file.len() - 1].join("::"), names.join(" ")))
    };
    reach.iter().filter_map(circle).collect()
}

#[test]
fn each_folder_names_only_those_before_it() {
    assert_eq!(Sources::read().faults(), BTreeSet::new());
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap();
    assert!(entries.count() <= 10);
}

#[test]
fn a_backward_import_is_found() {
    let cases = [
        (
            "front::passes::fold",
            "use crate::front::lower::lower;",
            "crate::front::lower::lower",
        ),
        (
            "back::schedule::plan",
            "fn f() { super::super::mlir::link() }",
            "super::super::mlir::link",
        ),
        (
            "back::mlir::scalar",
            "use crate::{ops::aten};",
            "crate::ops::aten",
        ),
        ("back::package", "use melior::Context;", "melior::Context"),
        (
            "ir::module",
            "fn f() { assert!(crate::Model::g()) }",
            "crate::Model::g",
        ),
    ];
    let mut sources = Sources::read();
    cases
        .iter()
        .for_each(|(module, text, _)| sources.add(split(module), text));
    sources.add(split("back::mlir::tuned::printer"), "use super::tile;");
    let faults = sources.faults();
    for (module, _, path) in cases {
        assert!(
            faults.contains(&format!("{module} may not name {path}")),
            "{faults:#?}"
        );
    }
    assert!(
        faults
            .iter()
            .any(|it| it.starts_with("a circle in back::mlir::tuned:")),
        "{faults:#?}"
    );
}

/// It fails to compile if a name that the manual shows has moved.
#[expect(unused_imports)]
mod public_paths {
    use opsmith::build::{compile, compile_model};
    use opsmith::dialect::{Builder, Module, Op, Value, aten};
    use opsmith::files::{as_text, read_tensors, write_atomically, write_tensors};
    use opsmith::{
        Abi, Cache, CompiledModel, DType, Device, Element, Emit, Entry, Error, ErrorKind, Input,
        InputType, KernelProfile, Model, Opt, Options, Pipeline, Primitive, Profile, Result,
        Session, Signature, Size, Target, Tensor, TensorSpec, registry,
    };
    use opsmith_runtime::{LoadOptions, Model as Loaded};
}
