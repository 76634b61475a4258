//! An MLIR context that turns its diagnostics into errors.

use std::cell::RefCell;
use std::rc::Rc;

use melior::Context;
use melior::diagnostic::{Diagnostic, DiagnosticSeverity};
use melior::dialect::DialectRegistry;
use melior::ir::attribute::{AttributeLike, StringAttribute};
use melior::ir::operation::{
    OperationLike, OperationMutLike, OperationRef, OperationRefMut, WalkOrder, WalkResult,
};
use melior::ir::{BlockLike, Location, Module, Operation, RegionLike};
use melior::pass::PassManager;
use melior::utility;
use opsmith_runtime::{Error, Result, bail, error};
use rustc_hash::FxHashMap;

use crate::back::llvm::LlvmModule;

/// MLIR's parser recurses on brackets, so deeper text could overflow the stack.
const MAX_NESTING: usize = 1000;

/// An error's line and column, if it has them, and its text.
type Report = (Option<[usize; 2]>, String);

/// One thread's MLIR context. Dialects load when they are first used.
pub(super) struct Instance {
    context: Context,
    /// The first error since the last check.
    reported: Rc<RefCell<Option<Report>>>,
}

impl Instance {
    pub(super) fn new() -> Self {
        let registry = DialectRegistry::new();
        utility::register_all_dialects(&registry);
        let context = Context::new_with_registry(&registry, false);
        utility::register_all_llvm_translations(&context);
        let reported = Rc::new(RefCell::new(None));
        let sink = Rc::clone(&reported);
        context.attach_diagnostic_handler(move |diagnostic| {
            if sink.borrow().is_none() {
                sink.replace(report(&diagnostic));
            }
            true
        });
        Self { context, reported }
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    /// Tells `watcher` of each error as MLIR reports it.
    pub(super) fn watch_errors(&self, mut watcher: impl FnMut(Error) + 'static) {
        self.context.attach_diagnostic_handler(move |diagnostic| {
            if let Some(report) = report(&diagnostic) {
                watcher(described(report, None));
            }
            false
        });
    }

    /// The error that MLIR reported. It quotes the line at fault if `source` is the text.
    fn failure(&self, source: Option<&str>) -> Error {
        match self.reported.take() {
            None => error!("MLIR failed and gave no reason"),
            Some(report) => described(report, source),
        }
    }

    /// Parses and verifies `text`.
    pub(super) fn parse(&self, text: &str) -> Result<Module<'_>> {
        Module::parse(&self.context, text).ok_or_else(|| self.failure(Some(text)))
    }

    /// As `parse`, for text that opsmith did not write.
    pub(super) fn parse_foreign(&self, text: &str) -> Result<Module<'_>> {
        let mut depth = 0_usize;
        for (number, line) in (1..).zip(text.lines()) {
            if line.contains('\0') {
                bail!("line {number}: MLIR text cannot hold a NUL character");
            }
            let (mut quoted, mut previous) = (false, b' ');
            for byte in line.bytes() {
                match byte {
                    b'"' if previous != b'\\' => quoted = !quoted,
                    _ if quoted => {}
                    b'/' if previous == b'/' => break,
                    b'(' | b'[' | b'{' | b'<' => depth += 1,
                    b'>' if previous == b'-' => {}
                    b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                previous = if previous == b'\\' { b' ' } else { byte };
                if depth > MAX_NESTING {
                    bail!("line {number}: brackets nest more than {MAX_NESTING} deep");
                }
            }
        }
        self.parse(text)
    }

    /// Reads and verifies bytecode.
    pub(super) fn parse_bytecode(&self, bytes: &[u8]) -> Result<Module<'_>> {
        let source = mlir_sys::MlirStringRef {
            data: bytes.as_ptr().cast(),
            length: bytes.len(),
        };
        // SAFETY: the bytes outlive the call, which copies what it keeps and gives null or a module.
        let module = unsafe {
            Module::from_option_raw(mlir_sys::mlirModuleCreateParse(
                self.context.to_raw(),
                source,
            ))
        };
        module.ok_or_else(|| self.failure(None))
    }

    /// Runs a comma-separated list of passes, and verifies the result.
    pub(super) fn run(&self, module: &mut Module<'_>, passes: &str) -> Result<()> {
        self.run_unverified(module, passes)?;
        if !module.as_operation().verify() {
            return Err(self.failure(None));
        }
        Ok(())
    }

    /// As [`run`](Self::run), for conversions of our own text, which only a debug build verifies again.
    pub(super) fn run_trusted(&self, module: &mut Module<'_>, passes: &str) -> Result<()> {
        match cfg!(debug_assertions) {
            true => self.run(module, passes),
            false => self.run_unverified(module, passes),
        }
    }

    fn run_unverified(&self, module: &mut Module<'_>, passes: &str) -> Result<()> {
        utility::register_all_passes();
        let manager = PassManager::new(&self.context);
        manager.enable_verifier(false);
        let pipeline = format!("builtin.module({passes})");
        utility::parse_pass_pipeline(manager.as_operation_pass_manager(), &pipeline)
            .map_err(|cause| error!("{cause}"))?;
        manager.run(module).map_err(|_| self.failure(None))
    }

    /// Translates a module in the LLVM dialect to LLVM IR.
    pub(super) fn translate(&self, module: &Module<'_>) -> Result<LlvmModule> {
        // SAFETY: the operation is live, both bindings describe the same LLVM types, and the result
        // is null or a new module in that context.
        let translated = unsafe {
            LlvmModule::made_by(|context| {
                let operation = module.as_operation().to_raw();
                mlir_sys::mlirTranslateModuleToLLVMIR(operation, context.cast()).cast()
            })
        };
        translated.ok_or_else(|| self.failure(None))
    }

    /// Gives `symbol` another name, wherever `module` mentions it.
    pub(super) fn rename<'c>(
        &'c self,
        module: &Module<'c>,
        symbol: OperationRef<'c, '_>,
        new: &str,
    ) {
        let old = symbol_name(symbol).unwrap_or_default();
        let [from, to] = [&old, new].map(|name| melior::StringRef::new(name).to_raw());
        for user in top_level(module) {
            // SAFETY: both names outlive the call, and the operation is live.
            unsafe { mlir_sys::mlirSymbolTableReplaceAllSymbolUses(from, to, user.to_raw()) };
        }
        editable(symbol).set_attribute("sym_name", StringAttribute::new(&self.context, new).into());
    }

    /// Joins modules. Of symbols with one name the first definition stays, else a declaration.
    pub(super) fn merge<'c>(&'c self, parts: Vec<Module<'c>>) -> Module<'c> {
        let mut kept: Vec<Operation<'c>> = Vec::new();
        let mut places = FxHashMap::default();
        for part in &parts {
            for operation in top_level(part) {
                let name = symbol_name(operation);
                let operation = detach(operation);
                match name.map(|name| *places.entry(name).or_insert(kept.len())) {
                    Some(place) if place < kept.len() => {
                        if is_declaration(&kept[place]) {
                            kept[place] = operation;
                        }
                    }
                    _ => kept.push(operation),
                }
            }
        }
        let merged = Module::new(Location::unknown(&self.context));
        for operation in kept {
            merged.body().append_operation(operation);
        }
        merged
    }
}

fn report(diagnostic: &Diagnostic<'_>) -> Option<Report> {
    matches!(diagnostic.severity(), DiagnosticSeverity::Error)
        .then(|| (position(diagnostic.location()), diagnostic.to_string()))
}

fn described((position, cause): Report, source: Option<&str>) -> Error {
    let Some([line, column]) = position else {
        return Error::new(cause);
    };
    let error = error!("line {line}, column {column}: {cause}");
    match source.and_then(|text| text.lines().nth(line.saturating_sub(1))) {
        Some(quote) => error.note(quote.chars().take(300).collect::<String>()),
        None => error,
    }
}

/// The line and column in the parsed text that a location stands for.
pub(super) fn position(mut location: Location<'_>) -> Option<[usize; 2]> {
    while location.is_call_site() {
        location = location.call_site_callee();
    }
    location.is_file_line_col_range().then(|| {
        [
            location.file_line_col_range_start_line(),
            location.file_line_col_range_start_column(),
        ]
    })
}

/// The ops directly in a module.
pub(super) fn top_level<'c, 'a>(module: &'a Module<'c>) -> Vec<OperationRef<'c, 'a>> {
    let first = module.body().first_operation();
    std::iter::successors(first, |operation| operation.next_in_block()).collect()
}

/// `root` and every op inside it, each before its contents.
pub(super) fn nested<'c, 'a>(root: OperationRef<'c, 'a>) -> Vec<OperationRef<'c, 'a>> {
    let mut operations = Vec::new();
    root.walk(WalkOrder::PreOrder, |operation| {
        // SAFETY: the op lives as long as `root`; melior only shortens its lifetime.
        operations.push(unsafe { OperationRef::from_raw(operation.to_raw()) });
        WalkResult::Advance
    });
    operations
}

pub(super) fn name_of(operation: OperationRef<'_, '_>) -> String {
    let name = operation.name();
    name.as_string_ref().as_str().unwrap_or_default().to_owned()
}

/// Where an op stands in the text, for messages. Empty if unknown.
pub(super) fn place_of(operation: OperationRef<'_, '_>) -> String {
    let place = position(operation.location()).map(|[line, _]| format!("line {line}"));
    place.unwrap_or_default()
}

/// The integers of an attribute such as `3 : i64` or `array<i64: 1, -2>`.
pub(super) fn integers(operation: OperationRef<'_, '_>, key: &str) -> Result<Vec<i64>> {
    let found = operation
        .attribute(key)
        .map_err(|_| error!("the attribute `{key}` is missing"))?;
    Ok(integers_in(&found.to_string()))
}

pub(super) fn integers_in(text: &str) -> Vec<i64> {
    let words = text.split(|next: char| !next.is_alphanumeric() && next != '-');
    words.filter_map(|word| word.parse().ok()).collect()
}

pub(super) fn has_name(operation: OperationRef<'_, '_>, name: &str) -> bool {
    operation.name().as_string_ref().as_str() == Ok(name)
}

/// The value of a string attribute, if it is there and is UTF-8.
pub(super) fn string_attribute(operation: OperationRef<'_, '_>, key: &str) -> Option<String> {
    let attribute = StringAttribute::try_from(operation.attribute(key).ok()?).ok()?;
    // SAFETY: the attribute is a string, and its context outlives this copy.
    let text = unsafe {
        melior::StringRef::from_raw(mlir_sys::mlirStringAttrGetValue(attribute.to_raw()))
    };
    text.as_str().ok().map(str::to_owned)
}

pub(super) fn symbol_name(operation: OperationRef<'_, '_>) -> Option<String> {
    string_attribute(operation, "sym_name")
}

/// Whether this is a function with no body.
pub(super) fn is_declaration(operation: &Operation<'_>) -> bool {
    operation.has_attribute("function_type")
        && (operation.region(0)).is_ok_and(|body| body.first_block().is_none())
}

/// melior's walks give shared references, although MLIR allows edits through them.
pub(super) fn editable<'c, 'a>(operation: OperationRef<'c, 'a>) -> OperationRefMut<'c, 'a> {
    // SAFETY: the operation is live, and an instance's IR is only ever touched by one thread.
    unsafe { OperationRefMut::from_raw(operation.to_raw()) }
}

/// Takes an op out of its block. The caller must not use `operation` again.
pub(super) fn detach<'c>(operation: OperationRef<'c, '_>) -> Operation<'c> {
    editable(operation).remove_from_parent();
    // SAFETY: its block no longer owns it.
    unsafe { Operation::from_raw(operation.to_raw()) }
}
