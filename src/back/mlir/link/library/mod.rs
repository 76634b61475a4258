//! A program as a library for C: one module that exports a few functions and hides the rest.

mod cpu;
mod dispatch;
mod memref;
mod version;

use std::ffi::CString;

use melior::ir::operation::{OperationLike, OperationMutLike};
use melior::ir::{Attribute, Module};
use opsmith_runtime::abi::{Image, WeightBlock};
use opsmith_runtime::{DType, Result, Tensor, bail, error};

use self::version::Version;
use super::{support, tables};
use crate::back::llvm::{Effort, LlvmModule, Machine};
use crate::back::mlir::compile::{self, single_module};
use crate::back::mlir::instance::{
    Instance, editable, has_name, is_declaration, symbol_name, top_level,
};
use crate::back::mlir::program::{Program, Unit};
use crate::back::mlir::weights::Weights;
use crate::back::mlir::write::resource_section;
use crate::back::progress::Progress;
use crate::back::targets::Target;

/// A linker reaches data with 32-bit offsets, and the rest of the program needs some of them.
const MAX_EMBEDDED_BYTES: usize = 3 << 29;
const BLOCK: &str = WeightBlock::SYMBOL;

/// A form of a whole program below linalg.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    LlvmDialect,
    LlvmIr,
    Object,
}

/// Where a library's weights go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    InObject,
    /// The linker puts them after the code, which spares LLVM several copies of them.
    Appended,
    File,
}

/// What kind of library to make.
#[derive(Clone, Copy)]
pub(crate) struct Library<'a> {
    /// What every exported symbol is made from.
    pub name: &'a str,
    pub target: &'a Target,
    pub abi: Abi,
    pub form: Form,
    pub weights: Placement,
    pub is_for_cuda: bool,
}

/// The functions that a compiled library exports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Abi {
    /// `NAME_create`, `NAME_run`, `NAME_destroy` and those for sessions, over DLPack tensors.
    #[default]
    Dlpack,
    /// MLIR's conventions: `NAME` takes expanded memref descriptors, and `_mlir_ciface_NAME`
    /// pointers to them.
    Memref,
}

/// An exported function's suffix, the suffix of the support function that it passes its arguments
/// on to, its parameter types and its result type.
type Export = (
    &'static str,
    &'static str,
    &'static [&'static str],
    &'static str,
);
const POINTER: &str = "!llvm.ptr";
const LAST_ERROR: Export = ("last_error", "last_error", &[], POINTER);
const SIGNATURE: Export = ("signature", "signature", &[], POINTER);
const DLPACK_EXPORTS: &[Export] = &[
    LAST_ERROR,
    SIGNATURE,
    ("create", "create", &[POINTER; 2], "i32"),
    ("seed", "seed", &[POINTER, "i64"], ""),
    ("run", "run", &[POINTER; 3], "i32"),
    ("destroy", "destroy", &[POINTER], ""),
    ("entry", "entry", &[POINTER], "i64"),
    ("default_session", "default_session", &[POINTER], POINTER),
    ("session_create", "session_create", &[POINTER; 2], "i32"),
    ("session_copy", "session_copy", &[POINTER; 2], "i32"),
    (
        "session_run",
        "session_run",
        &[POINTER, "i64", POINTER, POINTER],
        "i32",
    ),
    ("session_seed", "session_seed", &[POINTER, "i64"], ""),
    ("session_reset", "session_reset", &[POINTER], ""),
    ("session_release", "session_release", &[POINTER], ""),
    ("session_size", "session_size", &[], "i64"),
    (
        "session_save",
        "session_save",
        &[POINTER, POINTER, "i64"],
        "i32",
    ),
    (
        "session_restore",
        "session_restore",
        &[POINTER, POINTER, "i64"],
        "i32",
    ),
    ("session_destroy", "session_destroy", &[POINTER], ""),
];
const RUN_ON_STREAM: Export = (
    "session_run_on",
    "session_run_on",
    &[POINTER, "i64", POINTER, POINTER, POINTER],
    "i32",
);
const MEMREF_EXPORTS: &[Export] = &[LAST_ERROR, SIGNATURE, ("seed", "seed_shared", &["i64"], "")];
const CHECK_CPU: Export = ("check_cpu", "check_cpu", &[], "i32");

fn symbol(name: &str, suffix: &str) -> String {
    format!("{name}_{suffix}")
}

impl Library<'_> {
    /// An image whose one object is the library in the chosen form, made from the `program` for
    /// each version of the target. It has the weights unless that object has.
    pub(crate) fn generate(
        &self,
        program: impl Fn(&Target) -> Result<Program>,
        progress: &Progress,
    ) -> Result<Image> {
        self.symbols()?;
        let (instance, targets) = (Instance::new(), self.target.versions());
        let (mut weights, mut versions, mut store) = (Weights::default(), Vec::new(), None);
        for target in &targets {
            let mut program = program(target)?;
            store = program.store.take();
            progress.report("generating code", 0, 3);
            versions.push(Version::new(&instance, program, target, &mut weights)?);
        }
        let mut block = WeightBlock::new(&weights.tensors);
        let embedded = (self.weights == Placement::InObject).then(|| embed(&block));
        let (embedded, mut image) = (embedded.transpose()?, versions[0].image.clone());
        // But for their checksum, such an object is the same whatever the weights hold.
        let (header, is_general) = (
            block.header,
            self.form == Form::Object && embedded.is_none(),
        );
        if is_general {
            block.header[3] = 0;
        }
        let names: Vec<_> = (0..targets.len()).map(dispatch::version_name).collect();
        let part = |(name, target)| Library {
            name: [self.name, name][usize::from(targets.len() > 1)],
            target,
            ..*self
        };
        let parts: Vec<_> = names
            .iter()
            .map(String::as_str)
            .zip(&targets)
            .map(part)
            .collect();
        let mut recipe = Some(format!("{} {:?}", self.name, self.abi));
        for (part, version) in parts.iter().zip(&mut versions) {
            version.api = part.api(version, &block, embedded.as_ref())?;
            let own = compile::recipe(version.units.iter().chain(&version.api), part.target);
            recipe = recipe.zip(own).map(|(recipe, own)| recipe + &own);
        }
        let mut compile = || {
            self.compile(
                &instance,
                &parts,
                &mut versions,
                embedded.as_ref(),
                progress,
            )
        };
        let mut bytes = match store.zip(recipe).filter(|_| is_general) {
            Some((store, recipe)) => store.get_or_insert(&recipe, &mut compile)?,
            None => compile()?,
        };
        if is_general {
            replace_header(&mut bytes, block.header, header)?;
        }
        image.objects.push(bytes);
        if embedded.is_none() {
            image.weights = weights.tensors;
        }
        Ok(image)
    }

    /// The library in its form, from the `versions` that these `parts` of it stand for.
    fn compile<'c>(
        &self,
        instance: &'c Instance,
        parts: &[Library<'_>],
        versions: &mut [Version<'c>],
        embedded: Option<&Tensor>,
        progress: &Progress,
    ) -> Result<Vec<u8>> {
        progress.report("generating code", 1, 3);
        let (mut modules, mut effort) = (Vec::new(), Effort::Scheduled);
        for (part, version) in parts.iter().zip(&mut *versions) {
            let api = single_module(instance, &version.api, &Default::default())?;
            let module = instance.merge(vec![version.lower(instance)?, api]);
            let exported = part.exported();
            hide(instance, &module, &exported)?;
            if self.form == Form::LlvmDialect {
                return Ok(module.as_operation().to_string().into_bytes());
            }
            let mut module = instance.translate(&module)?;
            module.keep_to_baseline(part.target.architecture().baseline(), |symbol| {
                symbol.starts_with("opsmith_library_") || exported.iter().any(|own| own == symbol)
            });
            module.leave_unoptimized(|function| version.is_brief(function));
            Machine::new(part.target.processor(), version.effort())?.optimize(&mut module)?;
            effort = effort.max(version.effort());
            modules.push(module);
        }
        // With several versions, each function names its own CPU.
        let (mut module, target) = match <[_; 1]>::try_from(modules) {
            Ok([only]) => (only, self.target.clone()),
            Err(modules) => (
                self.join(instance, modules, &versions[0].image)?,
                self.target.baseline(),
            ),
        };
        if let Some(data) = embedded {
            module.define_constant(BLOCK, data.bytes())?;
        }
        progress.report("generating code", 2, 3);
        match self.form {
            Form::LlvmIr => Ok(module.text().into_bytes()),
            _ => Machine::new(target.processor(), effort)?.object(module),
        }
    }

    /// The exported functions, and the support code and the tables behind them.
    fn api(
        &self,
        Version { image, weights, .. }: &Version<'_>,
        block: &WeightBlock<'_>,
        embedded: Option<&Tensor>,
    ) -> Result<Vec<Unit>> {
        let mut units = support::library_units(self.target);
        let texts = [
            self.exports(),
            tables::entries(&image.entries, self.target.cpu())?,
            tables::messages(&image.behaviours),
            tables::weights(block, weights),
            tables::state(&image.state),
            self.block_text(embedded),
        ];
        units.extend(texts.map(Unit::glue));
        // Whoever compiles the LLVM dialect chooses the CPU, so it needs no features yet.
        let features = match self.form {
            Form::LlvmDialect => Vec::new(),
            _ => self.target.features()?,
        };
        units.extend(cpu::check(self.target, &features));
        if self.abi == Abi::Memref {
            units.extend(memref::units(self.name, &image.entries[0].signature));
        }
        Ok(units)
    }

    /// One module of all the `versions`, behind the functions that choose among them.
    fn join(
        &self,
        instance: &Instance,
        versions: Vec<LlvmModule>,
        image: &Image,
    ) -> Result<LlvmModule> {
        let (name, count) = (self.name, versions.len());
        let mut text = dispatch::chooser(count);
        text.extend((self.functions().iter()).map(|it| dispatch::export(name, it, count)));
        if self.abi == Abi::Memref {
            text += &memref::front(name, &image.entries[0].signature, count);
        }
        let front = single_module(instance, &[Unit::glue(text)], &Default::default())?;
        hide(instance, &front, &self.exported())?;
        let mut module = instance.translate(&front)?;
        Machine::new(self.target.baseline().processor(), Effort::Minimal)?.optimize(&mut module)?;
        // Of a weak function the first is kept, which must be the one for the oldest CPU.
        for version in versions.iter().rev() {
            module.absorb(version)?;
        }
        module.make_local(|symbol| symbol.contains(dispatch::PREFIX));
        Ok(module)
    }

    fn functions(&self) -> Vec<Export> {
        let mut functions = match self.abi {
            Abi::Dlpack => DLPACK_EXPORTS.to_vec(),
            Abi::Memref => MEMREF_EXPORTS.to_vec(),
        };
        functions.extend((self.abi == Abi::Dlpack && self.is_for_cuda).then_some(RUN_ON_STREAM));
        functions.extend(self.name.starts_with(dispatch::PREFIX).then_some(CHECK_CPU));
        functions
    }

    fn exported(&self) -> Vec<String> {
        let suffixed = |(suffix, ..): &Export| symbol(self.name, suffix);
        let mut symbols: Vec<_> = self.functions().iter().map(suffixed).collect();
        if self.abi == Abi::Memref {
            symbols.extend([self.name.to_owned(), memref::by_pointer_name(self.name)]);
        }
        symbols
    }

    /// The exported symbols, unless one of them would take another function's place.
    pub(crate) fn symbols(&self) -> Result<Vec<String>> {
        let (name, symbols) = (self.name, self.exported());
        let is_ours = |symbol: &str| {
            let number = symbol.strip_prefix("kernel_");
            symbol.starts_with("opsmith_")
                || symbol.contains(dispatch::PREFIX)
                || symbol.starts_with("dealloc_helper")
                || symbol == "memrefCopy"
                || number.is_some_and(|number| number.parse::<usize>().is_ok())
        };
        for symbol in &symbols {
            if is_ours(symbol) {
                bail!(InvalidArgument; "the function name `{name}` is taken by the compiled code itself");
            } else if is_in_libc(symbol) {
                bail!(InvalidArgument; "the function name `{name}` is taken: the C library defines `{symbol}`");
            }
        }
        Ok(symbols)
    }

    fn exports(&self) -> String {
        let function = |(suffix, callee, types, result): &Export| {
            let names: Vec<_> = (0..types.len()).map(|n| format!("%a{n}")).collect();
            let typed = names
                .iter()
                .zip(*types)
                .map(|(name, ty)| format!("{name}: {ty}"));
            let (name, typed) = (self.name, typed.collect::<Vec<_>>().join(", "));
            let (names, types) = (names.join(", "), types.join(", "));
            let (assign, value) = match result.is_empty() {
                true => ("", String::new()),
                false => ("%result = ", format!("%result : {result}")),
            };
            format!(
                "func.func private @opsmith_library_{callee}({types}) -> ({result})
func.func @{name}_{suffix}({typed}) -> ({result}) {{
  {assign}func.call @opsmith_library_{callee}({names}) : ({types}) -> ({result})
  return {value}
}}
"
            )
        };
        self.functions().iter().map(function).collect()
    }

    /// `@opsmith_embedded_weights`. Except in the LLVM dialect, the data is attached after
    /// translation, which spares printing and parsing it.
    fn block_text(&self, embedded: Option<&Tensor>) -> String {
        let function = |address: &str| {
            format!(
                "func.func private @opsmith_embedded_weights() -> !llvm.ptr {{
  %block = {address} : !llvm.ptr
  return %block : !llvm.ptr
}}
"
            )
        };
        if self.weights == Placement::File {
            return function("llvm.mlir.zero");
        }
        let (bytes, mut text) = (
            embedded.map_or(0, |data| data.bytes().len()),
            function(&format!("llvm.mlir.addressof @{BLOCK}")),
        );
        let ty = format!("{{alignment = 64}} : !llvm.array<{bytes} x i8>");
        if let (Form::LlvmDialect, Some(data)) = (self.form, embedded) {
            text += &format!(
                "llvm.mlir.global private constant \
                 @{BLOCK}(dense_resource<weight_0> : tensor<{bytes}xi8>) {ty}"
            );
            resource_section(&mut text, std::slice::from_ref(data));
            return text;
        }
        text + &format!("llvm.mlir.global external constant @{BLOCK}() {ty}")
    }
}

/// Refuses a name that cannot be a C function.
pub(crate) fn check_function_name(name: &str) -> Result<()> {
    let is_word = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_word || !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        bail!(InvalidArgument; "the function name {name:?} is not a C identifier");
    }
    Ok(())
}

/// Gives the `object` the `real` header of its weights, wherever it has the `blank` one.
fn replace_header(object: &mut [u8], blank: [u64; 4], real: [u64; 4]) -> Result<()> {
    let [blank, real] = [blank, real].map(|header| header.map(u64::to_le_bytes).concat());
    let starts = (0..object.len()).filter(|&start| object[start..].starts_with(&blank));
    let starts: Vec<usize> = starts.collect();
    if starts.is_empty() {
        bail!(Internal; "internal error: the object lacks the header of its weights");
    }
    for start in starts {
        object[start..][..real.len()].copy_from_slice(&real);
    }
    Ok(())
}

fn embed(block: &WeightBlock) -> Result<Tensor> {
    if block.length > MAX_EMBEDDED_BYTES {
        let (found, limit) = (block.length >> 20, MAX_EMBEDDED_BYTES >> 20);
        bail!(
            "{found} MiB of weights cannot be embedded, only {limit}: use `--weights file` or `--emit shared`"
        );
    }
    let mut data = Tensor::zeros(DType::U8, &[block.length])?;
    (block.write(&mut data.bytes_mut())).map_err(|cause| error!("{cause}"))?;
    Ok(data)
}

fn is_in_libc(symbol: &str) -> bool {
    // SAFETY: the name is a C string, and the address is only compared.
    let find = |name: CString| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    symbol == "atexit" || CString::new(symbol).is_ok_and(|name| !find(name).is_null())
}

/// Makes every function but `exported` local, so that any number of models link into one program.
fn hide(instance: &Instance, module: &Module<'_>, exported: &[String]) -> Result<()> {
    let parse = |text| {
        Attribute::parse(instance.context(), text).ok_or_else(|| error!("MLIR cannot read {text}"))
    };
    let (weak, internal) = (
        parse("#llvm.linkage<weak>")?,
        parse("#llvm.linkage<internal>")?,
    );
    for function in top_level(module) {
        let is_exported = symbol_name(function).is_some_and(|name| exported.contains(&name));
        if !has_name(function, "llvm.func") || is_declaration(&function) || is_exported {
            continue;
        }
        // Only the code generator calls the weak ones, so a local one would be dropped as unused.
        match function.attribute("linkage").is_ok_and(|old| old == weak) {
            true => editable(function).set_attribute("visibility_", parse("1 : i64")?),
            false => editable(function).set_attribute("linkage", internal),
        }
    }
    Ok(())
}
