//! The passes in order: those that running a model needs, and those that reach the backend contract.

use opsmith_runtime::{Result, bail};

use super::globalize::flatten;
use super::refine_types::{refine_mutable_types, refine_types};
use super::{PassOptions, backend_contract, cse, dce, decompose, fold};
use crate::front::evaluate::argument_name;
use crate::ir::{Builder, Module, Op, Position, Structural, TensorType, Type};

/// Folding a branch may make a type known, which decides another branch.
const MAX_ROUNDS: usize = 8;

/// Readies the entry function for [`lower`](crate::front::lower::lower), and returns it. Lowering infers,
/// folds and skips dead ops by itself, so this does no more than it must.
///
/// `input_type(position, name)` is asked about the arguments whose rank or dtype is not known.
/// If there are other entries, `shared` names the state that they write.
pub(crate) fn prepare(
    module: &mut Module,
    entry: Option<&str>,
    shared: Option<&[&str]>,
    input_type: &dyn Fn(usize, &str) -> Option<TensorType>,
) -> Result<Op> {
    flatten(module, shared.is_some())?;
    let function = entry_function(module, entry)?;
    for other in module.functions() {
        if other != function {
            module.erase(other);
        }
    }
    type_arguments(module, function, input_type)?;
    super::share_state::share_state(module, function, shared.unwrap_or_default());
    resolve_writes(module)?;
    Ok(function)
}

fn resolve_writes(module: &mut Module) -> Result<()> {
    super::reduce_op_variants::reduce_op_variants(module)?;
    // Whether a reshape or a conversion aliases depends on sizes and dtypes.
    refine_mutable_types(module)?;
    super::maximize_value_semantics::maximize_value_semantics(module)
}

/// Takes every public function to the backend contract, or says which op keeps it from there.
pub(crate) fn lower_to_backend_contract(module: &mut Module, options: &PassOptions) -> Result<()> {
    flatten(module, false)?;
    resolve_writes(module)?;
    simplify(module)?;
    decompose::decompose(module, options)?;
    simplify(module)?;
    super::bindings::move_bindings(module);
    backend_contract::verify_types(module)
}

fn simplify(module: &mut Module) -> Result<()> {
    for _ in 0..MAX_ROUNDS {
        let before = module.walk(module.top()).len();
        refine_types(module)?;
        fold::fold(module)?;
        cse::eliminate_common(module)?;
        dce::remove_dead_code(module)?;
        if module.walk(module.top()).len() == before {
            break;
        }
    }
    Ok(())
}

/// The function that `name` names; by default the only public one, else `forward` or `main`.
fn entry_function(module: &Module, name: Option<&str>) -> Result<Op> {
    let mut functions = module.functions();
    let named = |name| (functions.iter().copied()).find(|&op| module.symbol_name(op) == Some(name));
    let chosen = match name {
        Some(name) => named(name),
        None => match functions
            .iter()
            .filter(|&&op| module.is_public(op))
            .collect::<Vec<_>>()[..]
        {
            [&only] => Some(only),
            _ => named("forward").or_else(|| named("main")),
        },
    };
    if let Some(function) = chosen {
        return Ok(function);
    }
    functions.retain(|&op| module.is_public(op));
    let names: Vec<&str> = functions
        .iter()
        .filter_map(|&op| module.symbol_name(op))
        .collect();
    match name {
        _ if names.is_empty() => bail!("the model has no public function"),
        Some(name) => bail!(
            "the model has no function `{name}`; it has {}",
            names.join(", ")
        ),
        None => bail!(
            "the model has several functions ({}); name the entry",
            names.join(", ")
        ),
    }
}

/// Fills in what the arguments' types leave open. Their users keep the types that they had.
fn type_arguments(
    module: &mut Module,
    function: Op,
    input_type: &dyn Fn(usize, &str) -> Option<TensorType>,
) -> Result<()> {
    let body = module.body(function, 0);
    let mut arguments = module
        .arguments(body)
        .iter()
        .copied()
        .enumerate()
        .collect::<Vec<_>>();
    arguments.retain(|&(_, argument)| *module.ty(argument) != Type::None);
    for (position, (index, argument)) in arguments.into_iter().enumerate() {
        let is_open =
            |ty: &&TensorType| ty.rank().is_none() || ty.element == crate::ir::ElementType::Unknown;
        let Some(declared) = module.tensor_type(argument).filter(is_open).cloned() else {
            continue;
        };
        let name = argument_name(module, function, index);
        let Some(given) = input_type(position, &name) else {
            bail!("the input `{name}` is declared as {declared}: its rank and dtype must be given");
        };
        if !declared.is_compatible(&given) {
            bail!("the input `{name}` is declared as {declared}, but is given as {given}");
        }
        let known = TensorType {
            sizes: declared.sizes.clone().or(given.sizes),
            element: given.element,
            ..declared.clone()
        };
        module.set_type(argument, known);
        let mut builder = Builder::new(module, Position::Start(body));
        let cast = builder.op(Structural::StaticInfoCast, &[argument], [declared.into()]);
        module.replace_uses_if(argument, module.result(cast), |user| user.op != cast);
    }
    Ok(())
}
