//! A plan for people to read: what each kernel does, and a picture of them all.

use std::fmt::Write;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::{Attention, Buffers, Kernel, Place, Plan, Step, Strategy, estimate, owner};
use crate::loops::{Graph, Load, Origin, TensorId, Variable};

pub(super) fn extents(variables: &[Variable]) -> String {
    let size = |variable: &Variable| match variable.extent.as_constant() {
        Some(size) => size.to_string(),
        None => format!("~{}", estimate(variable.extent)),
    };
    let sizes: Vec<String> = variables.iter().map(size).collect();
    if sizes.is_empty() {
        "1".to_owned()
    } else {
        sizes.join("×")
    }
}

impl Kernel {
    /// For example `contract 128×768 over 3072`. A `~` marks a guess at a dynamic size.
    pub(crate) fn outline(&self) -> String {
        let (axes, steps) = (extents(&self.fold.axes), extents(&self.fold.steps));
        match self.strategy {
            Strategy::Tile(tile) if tile.words.is_some() => format!("dot {axes} over {steps}"),
            Strategy::Tile(_) => format!("contract {axes} over {steps}"),
            _ if self.fold.steps.is_empty() => format!("map {axes}"),
            _ if self.stores_each_step => format!("scan {axes} over {steps}"),
            _ => format!("reduce {axes} over {steps}"),
        }
    }

    /// The distinct ops that the kernel came from.
    pub(crate) fn source_ops(&self) -> Vec<String> {
        source_ops(&self.origins)
    }
}

impl Attention {
    /// For example `attend 12×128×64 over 4096`, which counts every key.
    pub(crate) fn outline(&self) -> String {
        let axes = extents(&[&self.batch[..], &[self.row, self.column]].concat());
        format!("attend {axes} over {}", extents(&[self.key]))
    }

    pub(crate) fn source_ops(&self) -> Vec<String> {
        source_ops(&self.origins)
    }
}

fn source_ops(origins: &[Arc<Origin>]) -> Vec<String> {
    let names = origins.iter().map(|origin| origin.op.clone());
    let names: IndexSet<String> = names.filter(|name| !name.is_empty()).collect();
    names.into_iter().collect()
}

/// The kernels as a Graphviz graph, with an arrow from each writer of a buffer to each reader.
pub(crate) fn picture(plan: &Plan, interface: &Graph) -> String {
    let mut picture = Picture {
        buffers: &plan.buffers,
        text: "digraph model {\nnode [shape=box, style=rounded, fontname=sans]\n".to_owned(),
        writers: FxHashMap::default(),
        arrows: IndexSet::new(),
        nodes: 0,
    };
    let end = |picture: &mut Picture<'_>, name: &str, buffer: TensorId| {
        let buffer = &plan.buffers[buffer];
        let label = [name.to_owned(), format!("{}{}", buffer.dtype, buffer.shape)];
        picture.node(&label, ", shape=ellipse")
    };
    for (id, buffer) in &plan.buffers {
        if let Place::Input(position) = buffer.place {
            let node = end(&mut picture, &interface.inputs[position].name, id);
            picture.writers.insert(id, vec![node]);
        }
    }
    picture.steps(&plan.steps);
    for (id, buffer) in &plan.buffers {
        if let Place::Output(position) = buffer.place {
            let name = match interface.outputs[position].writes {
                Some(input) => format!("new {}", interface.inputs[input].name),
                None => format!("output_{position}"),
            };
            let node = end(&mut picture, &name, id);
            picture.read(id, node);
        }
    }
    for (from, to) in picture.arrows {
        _ = writeln!(picture.text, "n{from} -> n{to}");
    }
    picture.text + "}\n"
}

struct Picture<'a> {
    buffers: &'a Buffers,
    text: String,
    writers: FxHashMap<TensorId, Vec<usize>>,
    arrows: IndexSet<(usize, usize)>,
    nodes: usize,
}

impl Picture<'_> {
    fn node(&mut self, lines: &[String], attributes: &str) -> usize {
        // A model's own names stay text.
        let escape = |line: &String| {
            let line = line.replace(char::is_control, " ").replace('&', "&amp;");
            line.replace('\\', "\\\\").replace('"', "\\\"")
        };
        let label = lines.iter().map(escape).collect::<Vec<_>>().join("\\n");
        self.nodes += 1;
        _ = writeln!(self.text, "n{} [label=\"{label}\"{attributes}]", self.nodes);
        self.nodes
    }

    fn read(&mut self, buffer: TensorId, reader: usize) {
        let writers = self.writers.get(&owner(self.buffers, buffer));
        let arrows = writers
            .into_iter()
            .flatten()
            .map(|&writer| (writer, reader));
        self.arrows.extend(arrows);
    }

    fn work(
        &mut self,
        outline: String,
        ops: Vec<String>,
        loads: Vec<Load>,
        written: Vec<TensorId>,
    ) {
        let node = self.node(&[vec![outline], ops].concat(), "");
        for load in loads {
            self.read(load.tensor, node);
        }
        for buffer in written {
            let writers = self.writers.entry(owner(self.buffers, buffer));
            writers.or_default().push(node);
        }
    }

    fn kernel(&mut self, kernel: &Kernel) {
        let written = kernel.stores.iter().map(|store| store.buffer).collect();
        self.work(
            kernel.outline(),
            kernel.source_ops(),
            kernel.loads(),
            written,
        );
    }

    fn cluster(&mut self, label: &str, contents: impl FnOnce(&mut Self)) {
        self.nodes += 1;
        _ = writeln!(
            self.text,
            "subgraph cluster_{} {{\nlabel=\"{label}\"",
            self.nodes
        );
        contents(self);
        self.text += "}\n";
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Run(kernel) => self.kernel(kernel),
                Step::Attend(it) => {
                    self.work(it.outline(), it.source_ops(), it.loads(), step.written())
                }
                Step::Parallel { body, .. } => self.cluster("fused by blocks", |picture| {
                    body.iter().for_each(|kernel| picture.kernel(kernel));
                }),
                Step::If {
                    then, otherwise, ..
                } => {
                    self.cluster("then", |picture| picture.steps(then));
                    self.cluster("else", |picture| picture.steps(otherwise));
                }
                Step::Loop { body, .. } => self.cluster("loop", |picture| picture.steps(body)),
                Step::Reserve { .. }
                | Step::Launch { .. }
                | Step::Remember { .. }
                | Step::Compare { .. }
                | Step::Bind { .. }
                | Step::Check { .. } => {}
            }
        }
    }
}
