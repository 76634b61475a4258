//! A function's text. Ops take MLIR's generic form, which no release of a dialect changes.

use opsmith_runtime::Tensor;
use rustc_hash::FxHashMap;

use super::super::TextOptions;
use super::super::constants::{Resources, weight_attribute};
use super::super::linalg::shaped_type;
use super::super::locations::Locations;
use super::Syntax;
use super::ops::{Array, Block, Op};
use crate::back::mlir::scalar::{Code, Name, Style, list};
use crate::loops::TensorType;

impl Syntax {
    pub(super) fn tensor_type(&self, ty: TensorType) -> String {
        shaped_type("tensor", &ty.shape, (self.element)(ty.dtype))
    }

    fn types(&self, arrays: &[Array]) -> String {
        list(arrays.iter().map(|array| match array.is_shape {
            true => format!("!tosa.shape<{}>", array.ty.shape[0]),
            false => self.tensor_type(array.ty),
        }))
    }
}

struct Printer {
    syntax: &'static Syntax,
    code: Code,
    names: FxHashMap<u32, Name>,
    resources: Resources,
    locations: Locations,
}

/// The function `name`, and the weights that it takes as its last arguments.
pub(super) fn function(
    mut body: Block,
    name: &str,
    syntax: &'static Syntax,
    options: TextOptions,
) -> (String, Vec<Tensor>) {
    let mut printer = Printer {
        syntax,
        code: Code::new(Style::Plain),
        names: FxHashMap::default(),
        resources: Resources::default(),
        locations: Locations::new(options.has_locations),
    };
    let (mut arguments, mut weights) = (printer.declare(&body.arguments), Vec::new());
    let is_apart = |op: &mut Op| options.separates_weights && op.weight.is_some();
    for op in body.ops.extract_if(.., is_apart) {
        let declared = printer.declare(&op.results).concat();
        arguments.push(format!(
            "{declared} {{{}}}",
            weight_attribute(weights.len())
        ));
        weights.extend(op.weight);
    }
    let (arguments, types) = (list(arguments), syntax.types(&body.results));
    (printer.code).open(format_args!(
        "func.func @{name}({arguments}) -> ({types}) {{"
    ));
    body.ops.iter().for_each(|op| printer.op(op));
    match printer.names(&body.results) {
        none if none.is_empty() => printer.code.line("return"),
        results => printer
            .code
            .line(format_args!("return {results} : {types}")),
    }
    printer.code.close("}");
    let mut text = printer.code.finish();
    printer.locations.append_to(&mut text);
    printer.resources.append_to(&mut text);
    (text, weights)
}

impl Printer {
    fn names(&self, arrays: &[Array]) -> String {
        list(arrays.iter().map(|array| self.names[&array.number]))
    }

    /// Names `arrays`, and gives each name with its type.
    fn declare(&mut self, arrays: &[Array]) -> Vec<String> {
        let declare = |array: &Array| {
            let name = self.code.name();
            self.names.insert(array.number, name);
            format!("{name}: {}", self.syntax.types(&[*array]))
        };
        arrays.iter().map(declare).collect()
    }

    fn op(&mut self, op: &Op) {
        let suffix = self.locations.suffix(&op.origin);
        let outer = std::mem::replace(&mut self.code.suffix, suffix);
        let syntax = self.syntax;
        self.declare(&op.results);
        let (results, operands) = (self.names(&op.results), self.names(&op.operands));
        let head = format!("{results} = \"{}\"({operands})", op.name);
        let types = syntax.types(&op.results);
        let attributes = match &op.weight {
            Some(data) => {
                let value = self.resources.attribute(data, syntax.number);
                format!(" {{{} = {value} : {types}}}", syntax.constant[1])
            }
            None if op.attributes.is_empty() => String::new(),
            None => format!(" {{{}}}", op.attributes),
        };
        let types = if op.results.len() == 1 {
            types
        } else {
            format!("({types})")
        };
        let tail = format!("{attributes} : ({}) -> {types}", syntax.types(&op.operands));
        if let Some((first, others)) = op.regions.split_first() {
            self.code.open(format_args!("{head} ({{"));
            self.region(first);
            for region in others {
                self.code.reopen("}, {");
                self.region(region);
            }
            self.code.close(format_args!("}}){tail}"));
        } else {
            self.code.line(format_args!("{head}{tail}"));
        }
        self.code.suffix = outer;
    }

    fn region(&mut self, block: &Block) {
        // An argument that stands for a value from outside has that one's number.
        let outer = |array: &Array| Some((array.number, *self.names.get(&array.number)?));
        let outer: Vec<_> = block.arguments.iter().filter_map(outer).collect();
        if !block.arguments.is_empty() {
            let arguments = list(self.declare(&block.arguments));
            self.code.label(format_args!("bb0({arguments})"));
        }
        block.ops.iter().for_each(|op| self.op(op));
        let (results, types) = (
            self.names(&block.results),
            self.syntax.types(&block.results),
        );
        let terminator = self.syntax.terminator;
        (self.code).line(format_args!(
            "\"{terminator}\"({results}) : ({types}) -> ()"
        ));
        self.names.extend(outer);
    }
}
