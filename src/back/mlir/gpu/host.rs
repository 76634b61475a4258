//! A whole launch plan in the gpu dialect: the kernels, and host functions that launch them.

use indexmap::IndexSet;
use opsmith_runtime::DType;

use super::device_module;
use super::printer::buffer_type;
use crate::back::mlir::program::Messages;
use crate::back::mlir::scalar::{Code, Loader, Name, Style, Type, Value, list};
use crate::back::mlir::write::linalg::resource_section;
use crate::back::schedule::Place;
use crate::back::schedule::gpu::{Command, GRID_WIDTH, LaunchPlan, THREADS, stored_as};
use crate::loops::{Atom, Element, Graph, Load, Predicate, SymInt, TensorId};

struct Host<'a> {
    code: Code,
    plan: &'a LaunchPlan,
    /// The kernel of each launch.
    numbers: &'a [usize],
    messages: Messages,
    /// What has been allocated and not freed, with its slot unless it is an output.
    live: Vec<(TensorId, Option<usize>)>,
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
pub(crate) fn dialect_text(plan: &LaunchPlan, interface: &Graph, name: &str) -> String {
    let kernels = device_module(plan, Style::Gpu);
    let mut host = Host {
        code: Code::new(Style::Plain),
        plan,
        numbers: &kernels.numbers,
        messages: Messages::default(),
        live: Vec::new(),
    };
    let (weights, data): (Vec<_>, Vec<_>) = plan.weights().unzip();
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
    for (status, message) in (1..).zip(host.messages.iter()).skip(1) {
        text += &format!("// {status}: {}\n", message.replace(char::is_control, " "));
    }
    let (kernels, functions) = (kernels.code.as_str(), host.code.finish());
    text += &format!("module attributes {{gpu.container_module}} {{\n{kernels}{functions}}}\n");
    resource_section(&mut text, &data.into_iter().cloned().collect::<Vec<_>>());
    text
}

impl Host<'_> {
    fn type_of(&self, buffer: TensorId) -> String {
        buffer_type(self.plan.buffers[buffer].dtype)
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
        let buffers = &self.plan.buffers;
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
        let outputs = self.plan.outputs();
        let types = [self.types(&outputs), vec!["i32".to_owned()]].concat();
        let (parameters, results) = (list(parameters), list(&types));
        (self.code).open(format_args!(
            "func.func @{name}({parameters}) -> ({results}) {{"
        ));
        self.block(&self.plan.commands);
        let reserved: IndexSet<_> = self.live.iter().map(|&(id, _)| id).collect();
        for &id in outputs.iter().filter(|&id| !reserved.contains(id)) {
            self.allocate(id);
        }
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

    /// Buffers change, so nothing that is read here is remembered.
    fn scalar(&mut self, element: impl Into<Element>) -> Value {
        (self.code).scoped(|code| code.element(element.into(), &mut ReadBack))
    }

    fn size(&mut self, size: impl Into<SymInt>) -> Name {
        let value = self.scalar(size.into());
        (self.code).assign(format_args!("arith.index_cast {value} : i64 to index"))
    }

    fn allocate(&mut self, id: TensorId) {
        let (length, ty) = (
            self.size(self.plan.buffers[id].strides().1),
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

    fn block(&mut self, commands: &[Command]) {
        let first = self.live.len();
        for command in commands {
            if let &Command::Reserve { buffer, slot } = command {
                let is_output = matches!(self.plan.buffers[buffer].place, Place::Output(_));
                self.release(first, |other| !is_output && other == slot);
                self.allocate(buffer);
                self.live.push((buffer, (!is_output).then_some(slot)));
            }
            self.command(command);
        }
        self.release(first, |_| true);
    }

    fn labels<const N: usize>(&mut self) -> [String; N] {
        [(); N].map(|()| self.code.name().to_string().replace('%', "block"))
    }

    /// Prints `commands` in a block of their own.
    fn branch(&mut self, label: &str, commands: &[Command]) {
        self.code.label(label);
        self.code.enter_scope();
        self.block(commands);
        self.code.leave_scope();
    }

    fn command(&mut self, command: &Command) {
        match command {
            Command::Reserve { .. } => {}
            Command::Launch(position) => self.launch(*position),
            Command::Bind { symbol, value } => {
                let value = self.scalar(*value);
                self.code.bind_atom(Atom::Symbol(*symbol), value);
            }
            Command::Check { condition, message } => {
                let (condition, [passed, failed]) = (self.scalar(*condition), self.labels());
                let status = self.messages.status(message);
                let status = self.code.integer(DType::I32, status.into());
                self.code
                    .line(format_args!("cf.cond_br {condition}, ^{passed}, ^{failed}"));
                self.code.label(failed);
                self.live
                    .clone()
                    .into_iter()
                    .for_each(|(id, _)| self.free(id));
                self.code
                    .line(format_args!("cf.br ^failed({status} : i32)"));
                self.code.label(passed);
            }
            Command::If {
                condition,
                then,
                otherwise,
            } => {
                let (condition, [yes, no, after]) = (self.scalar(*condition), self.labels());
                self.code
                    .line(format_args!("cf.cond_br {condition}, ^{yes}, ^{no}"));
                for (label, commands) in [(yes, then), (no, otherwise)] {
                    self.branch(&label, commands);
                    self.code.line(format_args!("cf.br ^{after}"));
                }
                self.code.label(after);
            }
            Command::Loop {
                counter,
                count,
                proceed,
                body,
            } => {
                let [zero, one, count] = [0.into(), 1.into(), *count].map(|n| self.scalar(n));
                let ([test, trip, after], current) = (self.labels(), self.code.fresh(DType::I64));
                self.code.line(format_args!("cf.br ^{test}({zero} : i64)"));
                self.code.label(format_args!("{test}({current}: i64)"));
                self.code.bind_atom(Atom::Symbol(*counter), current);
                let proceed = self.scalar(*proceed);
                let remains = self.code.compare(Predicate::Less, current, count);
                let goes_on = self.code.simple("arith.andi", remains, proceed);
                let next = self.code.simple("arith.addi", current, one);
                self.code
                    .line(format_args!("cf.cond_br {goes_on}, ^{trip}, ^{after}"));
                self.branch(&trip, body);
                self.code.line(format_args!("cf.br ^{test}({next} : i64)"));
                self.code.label(after);
            }
        }
    }

    fn launch(&mut self, position: usize) {
        let launch = &self.plan.launches[position];
        let may_be_empty = !launch.groups.is_at_least(1);
        if may_be_empty {
            let has_work = self.scalar(launch.groups.greater(0));
            self.code.open(format_args!("scf.if {has_work} {{"));
        }
        let grid = [
            launch.groups.min(GRID_WIDTH),
            launch.groups.ceil_div(GRID_WIDTH),
        ];
        let [width, height] = grid.map(|size| self.size(size));
        let [one, threads] =
            [1, THREADS].map(|n| self.code.shared(format!("arith.constant {n} : index")));
        let mut arguments: Vec<_> = (launch.buffers.iter())
            .map(|&id| format!("%{id} : {}", self.type_of(id)))
            .collect();
        for &symbol in &launch.symbols {
            arguments.push(format!("{} : i64", self.scalar(SymInt::from(symbol))));
        }
        self.code.line(format_args!(
            "gpu.launch_func @kernels::@kernel_{} blocks in ({width}, {height}, {one}) \
             threads in ({threads}, {one}, {one}) args({})",
            self.numbers[position],
            list(arguments)
        ));
        if may_be_empty {
            self.code.close("}");
        }
    }
}
