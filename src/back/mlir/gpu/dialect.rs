//! A whole launch plan in the gpu dialect: the kernels, and host functions that launch them.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use opsmith_runtime::{DType, Result};

use super::kernel::{self, Callee, Reader, buffer_type};
use crate::back::mlir::program::Messages;
use crate::back::mlir::scalar::{Code, Loader, Name, Style, Type, Value, list};
use crate::back::mlir::steps::{Host, walk};
use crate::back::mlir::write::resource_section;
use crate::back::schedule::gpu::{self, GRID_WIDTH, LaunchPlan, Settings, THREADS, stored_as};
use crate::back::schedule::{Buffer, Place, Step};
use crate::loops::{Atom, Element, Graph, Load, SymInt, TensorId};

struct Functions<'a> {
    code: Code,
    plan: &'a LaunchPlan,
    callees: Vec<Callee>,
    messages: Messages,
    /// What has been allocated and not freed, with its slot unless it is an output.
    live: Vec<(TensorId, Option<usize>)>,
    /// The status word, once a launch has given it a value.
    watched: Option<TensorId>,
}

/// Copies the first element of a buffer to the host.
struct ReadBack;

impl Loader for ReadBack {
    fn load(&mut self, code: &mut Code, load: Load) -> Value {
        let (whole, value) = (buffer_type(load.dtype), code.fresh(stored_as(load.dtype)));
        let (one, buffer) = (format!("memref<1x{}>", value.ty), load.tensor);
        let first = code.assign(format_args!(
            "memref.reinterpret_cast %{buffer} to offset: [0], sizes: [1], strides: [1] : {whole} to {one}"
        ));
        let copy = code.assign(format_args!("memref.alloc() : {one}"));
        let zero = code.shared("arith.constant 0 : index".to_owned());
        code.line(format_args!("gpu.memcpy {copy}, {first} : {one}, {one}"));
        code.line(format_args!("{value} = memref.load {copy}[{zero}] : {one}"));
        code.line(format_args!("memref.dealloc {copy} : {one}"));
        code.cast(value, load.dtype)
    }
}

/// One module with the kernels, the weights, and the functions `name` and `name_weights`.
pub(crate) fn dialect_text(mut graph: Graph, name: &str) -> Result<String> {
    let (mut messages, mut functions) = (Messages::default(), IndexSet::new());
    let settings = Settings::portable(48 << 10);
    let plan = gpu::plan(
        &mut graph,
        settings,
        &mut |text| messages.status(text),
        false,
    )?;
    let mut host = Functions {
        code: Code::new(Style::Plain),
        plan: &plan,
        callees: kernel::add(&mut functions, &plan, Reader::People),
        messages,
        live: Vec::new(),
        watched: None,
    };
    // Packing leaves behind some constants that nothing reads.
    let (read, interface) = (plan.host.used_buffers(), &graph);
    let constant = |id: TensorId| match &plan.host.buffers[id].place {
        Place::Constant(data) => Some((id, data)),
        _ => None,
    };
    let (weights, data): (Vec<_>, Vec<_>) = read.into_iter().filter_map(constant).unzip();
    host.upload(name, &weights);
    host.forward(name, interface, &weights);

    let mut text = format!(
        "// @{name}_weights uploads the weights. @{name} takes the inputs as flat, row-major device\n\
         // memory, then the weights, then the dynamic sizes ({}). It returns the outputs and a\n\
         // status. Unless that is 0, they mean nothing.\n",
        list(
            interface
                .symbols
                .iter()
                .map(|source| source.symbol.name().escape_debug())
        )
    );
    let messages = (1..).zip(host.messages.iter()).skip(1);
    for (status, message) in messages.filter(|(_, message)| !message.is_empty()) {
        text += &format!("// {status}: {}\n", message.replace(char::is_control, " "));
    }
    let (kernels, functions): (String, _) =
        (kernel::named(&functions).collect(), host.code.finish());
    text += &format!(
        "module attributes {{gpu.container_module}} {{\ngpu.module @kernels {{\n{kernels}}}\n{functions}}}\n"
    );
    resource_section(&mut text, &data.into_iter().cloned().collect::<Vec<_>>());
    Ok(text)
}

impl Functions<'_> {
    fn type_of(&self, buffer: TensorId) -> String {
        buffer_type(self.plan.host.buffers[buffer].dtype)
    }

    fn types(&self, buffers: &[TensorId]) -> Vec<String> {
        buffers.iter().map(|&buffer| self.type_of(buffer)).collect()
    }

    fn finish(&mut self, values: impl IntoIterator<Item = String>, types: &[String]) {
        match types {
            [] => self.code.line("return"),
            _ => (self.code).line(format_args!("return {} : {}", list(values), list(types))),
        }
    }

    fn upload(&mut self, name: &str, weights: &[TensorId]) {
        let buffers = &self.plan.host.buffers;
        let shape = |id: TensorId| {
            let element = Type::from(stored_as(buffers[id].dtype));
            format!("{}x{element}", buffers[id].shape.product())
        };
        for (number, &id) in weights.iter().enumerate() {
            self.code.line(format_args!(
                "memref.global \"private\" constant @weight_{number} : memref<{}> = dense_resource<weight_{number}>",
                shape(id)
            ));
        }
        let types = self.types(weights);
        (self.code).open(format_args!(
            "func.func @{name}_weights() -> ({}) {{",
            list(&types)
        ));
        for (number, (&id, ty)) in weights.iter().zip(&types).enumerate() {
            let fixed = format!("memref<{}>", shape(id));
            let data =
                (self.code).assign(format_args!("memref.get_global @weight_{number} : {fixed}"));
            self.allocate(id);
            self.code
                .line(format_args!("gpu.memcpy %{id}, {data} : {ty}, {fixed}"));
        }
        self.finish(weights.iter().map(|id| format!("%{id}")), &types);
        self.code.close("}");
    }

    fn forward(&mut self, name: &str, interface: &Graph, weights: &[TensorId]) {
        let inputs = interface.inputs.iter().map(|input| input.tensor);
        let mut parameters: Vec<_> = (inputs.chain(weights.iter().copied()))
            .map(|id| format!("%{id}: {}", self.type_of(id)))
            .collect();
        for source in &interface.symbols {
            let value = self.code.fresh(DType::I64);
            self.code.bind_atom(Atom::Symbol(source.symbol), value);
            parameters.push(format!("{value}: i64"));
        }
        let output = |(id, buffer): (TensorId, &Buffer)| match buffer.place {
            Place::Output(position) => Some((position, id)),
            _ => None,
        };
        let outputs: BTreeMap<_, _> = self.plan.host.buffers.iter().filter_map(output).collect();
        let outputs: Vec<_> = outputs.into_values().collect();
        let types = [self.types(&outputs), vec!["i32".to_owned()]].concat();
        let (parameters, results) = (list(parameters), list(&types));
        (self.code).open(format_args!(
            "func.func @{name}({parameters}) -> ({results}) {{"
        ));
        self.block(&self.plan.host.steps);
        let success = self.code.integer(DType::I32, 0).to_string();
        self.finish(
            outputs.iter().map(|id| format!("%{id}")).chain([success]),
            &types,
        );

        let status = self.code.failed_block().to_string();
        let nothing = |ty| {
            self.code
                .assign(format_args!("ub.poison : {ty}"))
                .to_string()
        };
        let values: Vec<_> = types[..outputs.len()].iter().map(nothing).collect();
        self.finish(values.into_iter().chain([status]), &types);
        self.code.close("}");
    }

    fn size(&mut self, size: impl Into<SymInt>) -> Name {
        let value = self.scalar(size.into().into());
        (self.code).assign(format_args!("arith.index_cast {value} : i64 to index"))
    }

    fn allocate(&mut self, id: TensorId) {
        let (length, ty) = (
            self.size(self.plan.host.buffers[id].strides().1),
            self.type_of(id),
        );
        self.code
            .line(format_args!("%{id} = gpu.alloc ({length}) : {ty}"));
    }

    fn free(&mut self, id: TensorId) {
        let ty = self.type_of(id);
        self.code.line(format_args!("gpu.dealloc %{id} : {ty}"));
    }

    /// Frees what was allocated from `live[first]` on, and whose slot `is_spent` accepts.
    fn release(&mut self, first: usize, is_spent: impl Fn(usize) -> bool) {
        let spent = self
            .live
            .extract_if(first.., |(_, slot)| slot.is_some_and(&is_spent));
        spent
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|(id, _)| self.free(id));
    }

    fn launch(&mut self, position: usize) {
        let launch = &self.plan.launches[position];
        let may_be_empty = !launch.groups().is_at_least(1);
        if may_be_empty {
            let has_work = self.scalar(launch.groups().greater(0));
            self.code.open(format_args!("scf.if {has_work} {{"));
        }
        let grid = [
            launch.groups().min(GRID_WIDTH),
            launch.groups().ceil_div(GRID_WIDTH),
        ];
        let [width, height] = grid.map(|size| self.size(size));
        let [one, threads] =
            [1, THREADS].map(|n| self.code.shared(format!("arith.constant {n} : index")));
        let mut arguments: Vec<_> = (launch.buffers.iter())
            .map(|&id| format!("%{id} : {}", self.type_of(id)))
            .collect();
        for &symbol in &launch.symbols {
            arguments.push(format!(
                "{} : i64",
                self.scalar(SymInt::from(symbol).into())
            ));
        }
        self.code.line(format_args!(
            "gpu.launch_func @kernels::@kernel_{} blocks in ({width}, {height}, {one}) \
             threads in ({threads}, {one}, {one}) args({})",
            self.callees[position].number,
            list(arguments)
        ));
        if may_be_empty {
            self.code.close("}");
        }
    }
}

impl Host for Functions<'_> {
    fn code(&mut self) -> &mut Code {
        &mut self.code
    }

    fn scalar(&mut self, element: Element) -> Value {
        (self.code).scoped(|code| code.element(element, &mut ReadBack))
    }

    fn check(&mut self, condition: Value, message: &str) {
        let [passed, failed] = self.code.labels();
        (self.code).line(format_args!("cf.cond_br {condition}, ^{passed}, ^{failed}"));
        self.code.label(failed);
        // A check on the device may have failed before this one.
        let word = |status| Element::load(DType::I32, status, [0].into());
        let earlier = self.watched.map_or(Element::zero(DType::I32), word);
        let status = earlier
            .equals(0)
            .select(self.messages.status(message), earlier);
        let status = self.scalar(status.to(DType::I32));
        self.live
            .clone()
            .into_iter()
            .for_each(|(id, _)| self.free(id));
        (self.code).line(format_args!("cf.br ^failed({status} : i32)"));
        self.code.label(passed);
    }

    fn act(&mut self, step: &Step) {
        if let Step::Launch { position, buffers } = step {
            self.launch(*position);
            self.watched = self
                .watched
                .or(self.plan.status.filter(|it| buffers.contains(it)));
        }
    }

    fn block(&mut self, steps: &[Step]) {
        let first = self.live.len();
        for step in steps {
            if let &Step::Reserve { buffer, slot } = step {
                let is_output = matches!(self.plan.host.buffers[buffer].place, Place::Output(_));
                self.release(first, |other| !is_output && other == slot);
                self.allocate(buffer);
                self.live.push((buffer, (!is_output).then_some(slot)));
            }
            walk(self, step);
        }
        self.release(first, |_| true);
    }
}
