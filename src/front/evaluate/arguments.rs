//! The function's arguments as the graph's inputs: their names, dtypes and symbolic shapes.

use opsmith_runtime::{DType, Result, bail, error};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{
    Attribute, Attributes, DEFAULT_DTYPE, Module, NAME, Op, STRICT_SHAPES, Size, Structural, Type,
    Value,
};
use crate::loops::formula::Formula;
use crate::loops::vocabulary::Broadcasting;
use crate::loops::{
    Atom, Dims, Element, Graph, Kind, Operation, Predicate, Rewriter, SymInt, Symbol,
};

pub(crate) struct Argument {
    pub name: String,
    pub dtype: DType,
    pub shape: Dims,
}

pub(crate) struct Arguments {
    /// `None` for an argument of type `!torch.none`.
    pub all: Vec<Option<Argument>>,
    /// The symbol that stands for each `?`, and those that have a name but no declared range.
    unnamed: Vec<Symbol>,
}

pub(crate) fn broadcasting(module: &Module, function: Op) -> Broadcasting {
    match module.attribute(function, STRICT_SHAPES) {
        Some(_) => Broadcasting::Static,
        None => Broadcasting::Dynamic,
    }
}

/// The float type that PyTorch defaulted to when the function was made.
pub(crate) fn default_float(module: &Module, function: Op) -> DType {
    let number = module.attribute(function, DEFAULT_DTYPE);
    let dtype = number.and_then(|it| DType::from_scalar_type(it.as_int()?));
    dtype.filter(|it| it.is_float()).unwrap_or(DType::F32)
}

/// The model's own name for an argument, else `input_0`, `input_1`, ….
pub(crate) fn argument_name(module: &Module, function: Op, position: usize) -> String {
    let own = || module.argument_attributes(function, position)?.get(NAME);
    let listed = || {
        module
            .attribute(function, "input_names")?
            .as_array()?
            .get(position)
    };
    (own().or_else(listed).and_then(Attribute::as_str))
        .map_or_else(|| format!("input_{position}"), str::to_owned)
}

/// What an ONNX model calls its results.
pub(crate) fn output_names(module: &Module, function: Op) -> Option<Vec<String>> {
    let names = module.attribute(function, "output_names")?.as_array()?;
    (names.iter().map(|name| name.as_str().map(str::to_owned))).collect()
}

/// The attribute of an argument that holds its [`bindings`], in place of the ops.
pub(crate) const BINDINGS: &str = "opsmith.shapes";

/// The symbol that a `torch.symbolic_int` declares.
pub(crate) fn declared_symbol(module: &Module, op: Op) -> Option<Symbol> {
    symbol_of(module.attributes(op))
}

fn symbol_of(attributes: &Attributes) -> Option<Symbol> {
    let limit = |name| Some(attributes.get(name)?.as_int()?.clamp(0, SymInt::MAX_SIZE));
    let (min, max) = (limit("min_val")?, limit("max_val")?);
    (min <= max).then_some(Symbol::new(
        attributes.get("symbol_name")?.as_str()?,
        min,
        max,
    ))
}

/// For each `torch.bind_symbolic_shape` of an argument, a list of its map and of the attributes of
/// each of its symbols.
pub(crate) fn bindings(module: &Module, function: Op, position: usize) -> Vec<Attribute> {
    let binding = |op| {
        let symbol = |&value: &Value| {
            let declaration = module.defined_by(value, Structural::SymbolicInt);
            Attribute::Dictionary(
                declaration
                    .map(|it| module.attributes(it).clone())
                    .unwrap_or_default(),
            )
        };
        let map = module.attribute(op, "shape_expressions")?.clone();
        let symbols = module.operands(op)[1..].iter().map(symbol);
        Some(Attribute::Array([map].into_iter().chain(symbols).collect()))
    };
    let moved = || {
        module
            .argument_attributes(function, position)?
            .get(BINDINGS)?
            .as_array()
    };
    let mut found = moved().unwrap_or_default().to_vec();
    let mut same = vec![module.arguments(module.body(function, 0))[position]];
    while let Some(value) = same.pop() {
        for user in module.uses(value) {
            match module.structural(user.op) {
                Some(Structural::CopyToValueTensor | Structural::StaticInfoCast) => {
                    same.push(module.result(user.op));
                }
                // A binding inside a branch holds only there.
                Some(Structural::BindSymbolicShape)
                    if module.parent_op(user.op) == Some(function) =>
                {
                    found.extend(binding(user.op));
                }
                _ => {}
            }
        }
    }
    found
}

/// The shape that one of the [`bindings`] gives its tensor.
fn bound_shape(binding: &Attribute) -> Option<Vec<Size>> {
    let [Attribute::Other(map), symbols @ ..] = binding.as_array()? else {
        return None;
    };
    let (names, results) = map.split_once("->")?;
    let names = names.split_once('[')?.1.split_once(']')?.0.split(',');
    let symbols = symbols.iter().map(|it| symbol_of(it.as_dictionary()?));
    let symbols: FxHashMap<&str, Option<Symbol>> = names.map(str::trim).zip(symbols).collect();
    let leaf = |formula: &Formula| match formula {
        Formula::Name(name) => symbols.get(name.as_str())?.map(SymInt::from),
        _ => None,
    };
    match Formula::parse(&format!("shape{}", results.trim().strip_suffix('>')?)).ok()? {
        Formula::Apply(_, sizes) => Some(sizes.iter().map(|size| size.size(&leaf)).collect()),
        _ => None,
    }
}

/// The sizes of a tensor argument: those in its type, and else those that it is bound to.
fn bound_sizes(module: &Module, function: Op, position: usize) -> Option<Vec<Size>> {
    let argument = module.arguments(module.body(function, 0))[position];
    let mut sizes = module.tensor_type(argument)?.sizes.clone()?;
    for binding in bindings(module, function, position) {
        let bound = bound_shape(&binding).filter(|bound| bound.len() == sizes.len());
        for (size, bound) in sizes.iter_mut().zip(bound.into_iter().flatten()) {
            *size = size.or(bound);
        }
    }
    Some(sizes)
}

/// The symbol in a size of the form `scale * symbol + offset`, which the size then determines.
fn determined(size: SymInt) -> Option<Symbol> {
    match size.terms() {
        [term] => match term.factors[..] {
            [Atom::Symbol(symbol)] => Some(symbol),
            _ => None,
        },
        _ => None,
    }
}

/// The symbol for a size that the model gives no name.
fn unnamed_size(argument: &str, axis: usize) -> Symbol {
    Symbol::new(&format!("{argument}.shape[{axis}]"), 0, SymInt::MAX_SIZE)
}

/// The sizes of each argument of known rank, every one as a formula that the inputs determine.
pub(crate) fn argument_sizes(module: &Module, function: Op) -> Vec<Option<Vec<Size>>> {
    let positions = 0..module.arguments(module.body(function, 0)).len();
    let mut shapes: Vec<_> = positions
        .map(|it| bound_sizes(module, function, it))
        .collect();
    let sizes = shapes.iter().flatten().flatten().flatten();
    let known: FxHashSet<Symbol> = sizes.filter_map(|&size| determined(size)).collect();
    let is_solvable = |&size: &SymInt| {
        let symbols = Element::from(size).uses().symbols;
        symbols.iter().all(|symbol| known.contains(symbol))
    };
    for (position, shape) in shapes.iter_mut().enumerate() {
        let name = argument_name(module, function, position);
        for (axis, size) in shape.iter_mut().flatten().enumerate() {
            *size = size
                .filter(is_solvable)
                .or_else(|| Some(unnamed_size(&name, axis).into()));
        }
    }
    shapes
}

/// The shape that `function` declares for each input of `graph`, which was made from it.
pub(crate) fn declared_shapes(module: &Module, function: Op, graph: &Graph) -> Vec<Dims> {
    let named = |(position, sizes)| (argument_name(module, function, position), sizes);
    let all = argument_sizes(module, function).into_iter().enumerate();
    let mut declared: FxHashMap<_, _> = all.map(named).collect();
    let shape = |input: &crate::loops::Input| {
        let own = graph.outer_type(input.tensor).shape;
        let sizes: Option<Vec<Size>> = declared.remove(&input.name).flatten();
        let sizes = sizes.filter(|sizes| sizes.len() == own.len());
        sizes.map_or(own, |sizes| sizes.into_iter().flatten().collect())
    };
    graph.inputs.iter().map(shape).collect()
}

impl Arguments {
    pub(crate) fn of(module: &Module, function: Op) -> Result<Self> {
        let values = module.arguments(module.body(function, 0)).iter();
        let (mut all, mut unnamed) = (Vec::new(), Vec::new());
        let mut names = FxHashSet::default();
        for (position, (&value, sizes)) in values.zip(argument_sizes(module, function)).enumerate()
        {
            let name = argument_name(module, function, position);
            if !names.insert(name.clone()) {
                bail!("two inputs have the name `{name}`");
            }
            let dtype = input_dtype(module.ty(value))
                .map_err(|error| error.at(format!("the input `{name}`")))?;
            let shape: Dims = sizes.into_iter().flatten().flatten().collect();
            let own = (0..shape.len()).map(|axis| unnamed_size(&name, axis));
            unnamed.extend(own.filter(|&symbol| shape.contains(&symbol.into())));
            if broadcasting(module, function) == Broadcasting::Dynamic {
                let symbols = shape.into_iter().filter_map(|size| match size.as_atom() {
                    Some(Atom::Symbol(symbol)) => Some(symbol),
                    _ => None,
                });
                unnamed.extend(symbols.filter(|one| (one.min, one.max) == (0, SymInt::MAX_SIZE)));
            }
            all.push(dtype.map(|dtype| Argument { name, dtype, shape }));
        }
        Ok(Self { all, unnamed })
    }

    /// Moves into the shapes what `graph` requires of their unnamed sizes on every call: that two
    /// are equal, or that one has a maximum. Returns whether that changed a shape.
    pub(crate) fn tighten(&mut self, graph: &Graph) -> bool {
        let before = self.unnamed.clone();
        // Backwards, so that a symbol which is listed twice keeps its first position.
        let positions = before.iter().enumerate().rev();
        let positions: FxHashMap<SymInt, usize> = positions
            .map(|(position, &symbol)| (symbol.into(), position))
            .collect();
        let position = |size: SymInt| positions.get(&size).copied();
        for node in &graph.nodes {
            let Operation::Check {
                domain, condition, ..
            } = &node.operation
            else {
                continue;
            };
            let equal = || match condition.kind() {
                Kind::Compare(Predicate::Equal, a, b) => {
                    position(a.as_index()?).zip(position(b.as_index()?))
                }
                _ => None,
            };
            let (first, second, max) = match (equal(), maximum(*condition)) {
                _ if !domain.is_empty() => continue,
                (Some((a, b)), _) => (a.min(b), a.max(b), i64::MAX),
                (_, Some((symbol, max))) => match position(symbol.into()) {
                    Some(position) => (position, position, max),
                    None => continue,
                },
                _ => continue,
            };
            let old = [self.unnamed[first], self.unnamed[second]];
            let new = Symbol::new(old[0].name(), 0, max.min(old[0].max).min(old[1].max));
            (self
                .unnamed
                .iter_mut()
                .filter(|symbol| old.contains(symbol)))
            .for_each(|symbol| *symbol = new);
        }
        let renamed = |size| position(size).map_or(size, |position| self.unnamed[position].into());
        for argument in self.all.iter_mut().flatten() {
            argument.shape = argument.shape.into_iter().map(renamed).collect();
        }
        self.unnamed != before
    }
}

/// The one symbol in `condition`, and a limit above which the condition is certain to fail.
///
/// A table that is sliced to a dynamic length gives such a condition. With the limit known, the
/// slice has that very length, and nothing after it has to allow for broadcasting.
fn maximum(condition: Element) -> Option<(Symbol, i64)> {
    let uses = condition.uses();
    let symbol = *uses
        .symbols
        .first()
        .filter(|_| uses.symbols.len() == 1 && uses.loads.is_empty())?;
    let compared = uses
        .elements
        .iter()
        .filter_map(|element| element.as_index());
    let operands = uses.atoms.iter().filter_map(|atom| atom.operands());
    let limits = compared
        .chain(operands.flat_map(|(a, b)| [a, b]))
        .filter_map(SymInt::as_constant);
    let fails_above = |&limit: &i64| {
        let above = SymInt::symbol(symbol.name(), limit + 1, symbol.max);
        let mut rewriter = Rewriter::new().with_atom(Atom::Symbol(symbol), above);
        rewriter.element(condition).as_bool() == Some(false)
    };
    let limits = limits.filter(|limit| (2..symbol.max).contains(limit));
    Some((symbol, limits.filter(fails_above).min()?))
}

/// The dtype of the tensor that the caller passes for an argument. A number is a 0-d tensor.
fn input_dtype(ty: &Type) -> Result<Option<DType>> {
    Ok(Some(match ty {
        Type::None => return Ok(None),
        Type::Int => DType::I64,
        Type::Float => DType::F64,
        Type::Bool => DType::Bool,
        Type::Tensor(tensor) if tensor.rank().is_none() => bail!("its rank is not known"),
        Type::Tensor(tensor) if tensor.encoding.is_some() => {
            bail!("sparse tensors are not supported")
        }
        Type::Tensor(tensor) => (tensor.dtype())
            .ok_or_else(|| error!("the dtype {} is not supported", tensor.element))?,
        other => bail!("an argument of type {other} is not supported"),
    }))
}
