//! Whether an op's result shares memory with its operand, as `reshape` and `to` only sometimes do.
//!
//! Note "Exceptions": the answer may depend on dynamic sizes. `x.t().contiguous()` is a copy, unless
//! `x` has one row. The usual answer is compiled, and where a write could tell the two apart, the
//! sizes that give the other fail the call. An empty tensor is never an exception: nothing can tell.

use opsmith_runtime::DType;

use super::strides::{CHANNELS_LAST, CHANNELS_LAST_3D, CONTIGUOUS, PRESERVE};
use super::{Geometry, Layouts, is_fixed_list, named_operand, probe, sizes_of};
use crate::ir::{Constant, Module, Op, Value};
use crate::loops::{Atom, Element, Rewriter, SymInt, Symbol};
use crate::ops::{self, AliasCondition, Aliasing, OpId};

/// What an op's results share with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    Nothing,
    /// The result is the first operand itself.
    Same,
    /// The results are views of the first operand.
    View,
    /// The results may share memory with any operand.
    Undecided,
}

impl Layouts {
    /// The usual sharing, and the condition on sizes for an exception to it, if there can be one.
    pub(super) fn decide(
        &self,
        module: &Module,
        op: Op,
        id: OpId,
    ) -> Option<(Sharing, Option<Element>)> {
        let Some(condition) = id.alias_condition() else {
            // An op over any type, such as the sum of two lists, passes on what it was given.
            let is_generic = |result: &ops::Argument| result.ty.innermost() != ops::Type::Tensor;
            return match id.aliasing() {
                Aliasing::Always => Some((Sharing::View, None)),
                _ if id.schema().returns.iter().all(is_generic) => None,
                _ => id.has_value_semantics().then_some((Sharing::Nothing, None)),
            };
        };
        let (sharing, shares) = self.shares_if(module, op, condition)?;
        let either = |shares| if shares { sharing } else { Sharing::Nothing };
        if let Some(shares) = shares.as_bool() {
            return Some((either(shares), None));
        }
        let count = sizes_of(module, module.operands(op)[0])?.product();
        if let Some(shares) = unless_empty(shares, count).as_bool() {
            return Some((either(shares), None));
        }
        let usually = at_ordinary_sizes(shares).as_bool()?;
        let exception = count.at_least(1) & if usually { !shares } else { shares };
        Some((either(usually), Some(exception)))
    }

    /// What the result shares, and when.
    fn shares_if(
        &self,
        module: &Module,
        op: Op,
        condition: AliasCondition,
    ) -> Option<(Sharing, Element)> {
        let operand = |name| named_operand(module, op, name);
        let (source, result) = (*module.operands(op).first()?, *module.results(op).first()?);
        Some(match condition {
            AliasCondition::StridesAllow if self.is_row_major(source) => {
                (Sharing::View, true.into())
            }
            AliasCondition::StridesAllow => {
                let geometry = self.geometry(module, source)?;
                let probed = || Some(probe::views_of(module, op, geometry)?.first()?.sizes);
                let sizes = sizes_of(module, result).or_else(probed)?;
                (Sharing::View, geometry.allows_view(sizes))
            }
            AliasCondition::Contiguous => {
                let format = operand("memory_format")
                    .map_or(Some(CONTIGUOUS), |format| module.constant_int(format))?;
                (Sharing::View, self.has_format(module, source, format)?)
            }
            AliasCondition::Unchanged => (Sharing::Same, self.is_unchanged(module, op)?),
            AliasCondition::NotTraining => {
                let is_training = module.constant_bool(operand("train")?);
                let drops = module
                    .constant(operand("p")?)
                    .map(|p| p != Constant::Float(0.0));
                let answers = [is_training, drops].map(|answer| answer.map(Element::from));
                (Sharing::Same, !all_hold(answers)?)
            }
            AliasCondition::OneOperand => {
                let list = operand("tensors").filter(|&list| is_fixed_list(module, list))?;
                let is_alone = module.list_items(list)?.len() == 1;
                (Sharing::Undecided, is_alone.into())
            }
            AliasCondition::Real => {
                let dtype = module.tensor_type(source)?.dtype()?;
                (!dtype.is_complex()).then_some((Sharing::Same, true.into()))?
            }
            AliasCondition::Undecided => return None,
        })
    }

    /// When a conversion has nothing to do.
    fn is_unchanged(&self, module: &Module, op: Op) -> Option<Element> {
        let (source, result) = (module.operands(op)[0], module.result(op));
        let given = |name| {
            named_operand(module, op, name)
                .filter(|&value| module.constant(value) != Some(Constant::None))
        };
        let holds = |name, test: &dyn Fn(Value) -> Option<Element>| {
            given(name).map_or(Some(true.into()), test)
        };
        let dtype_of = |value| module.tensor_type(value)?.dtype();
        let keeps =
            |dtype: Option<DType>| Some((dtype_of(result).or(dtype)? == dtype_of(source)?).into());
        all_hold([
            holds("copy", &|copy| Some((!module.constant_bool(copy)?).into())),
            holds("dtype", &|dtype| {
                keeps(module.constant_int(dtype).and_then(DType::from_scalar_type))
            }),
            holds("other", &|other| keeps(dtype_of(other))),
            holds("cpu_enabled", &|_| keeps(None)),
            // The operand's device is not tracked, but nothing leaves a CPU unless it names another.
            holds("device", &|device| {
                (module.constant(device)? == Constant::Device("cpu".into())).then_some(true.into())
            }),
            holds("size", &|_| {
                let (old, new) = (sizes_of(module, source)?, sizes_of(module, result)?);
                let sizes = (old.into_iter().zip(new)).map(|(old, new)| Some(old.equals(new)));
                all_hold(sizes.chain([Some((old.len() == new.len()).into())]))
            }),
            holds("memory_format", &|format| {
                self.suggests(module, source, module.constant_int(format)?)
            }),
        ])
    }

    /// When `format` is the one that PyTorch takes `value` to have: contiguous, however it is
    /// strided, unless it looks channels-last.
    fn suggests(&self, module: &Module, value: Value, format: i64) -> Option<Element> {
        if format == PRESERVE {
            return Some(true.into());
        }
        let channels_last = match module.tensor_type(value)?.rank()? {
            4 => CHANNELS_LAST,
            5 => CHANNELS_LAST_3D,
            _ => return Some((format == CONTIGUOUS).into()),
        };
        let geometry = self.geometry(module, value)?;
        let looks_so = if geometry.strides == Geometry::row_major(geometry.sizes).strides {
            false.into()
        } else if module.layout(value).is_some() || !geometry.sizes.contains(&1.into()) {
            geometry.looks_channels_last()
        } else {
            // The strides of sizes of 1 count here, and are not inferred.
            let has = |format| geometry.has_format(format).as_bool();
            let has_it = has(channels_last)?;
            (has(CONTIGUOUS)? != has_it).then_some(Element::from(has_it))?
        };
        Some(match format {
            CONTIGUOUS => !looks_so,
            _ => looks_so & (format == channels_last),
        })
    }
}

/// "And" over conditions that may be unknown.
fn all_hold(conditions: impl IntoIterator<Item = Option<Element>>) -> Option<Element> {
    let mut all = Some(Element::from(true));
    for condition in conditions {
        if condition.and_then(Element::as_bool) == Some(false) {
            return condition;
        }
        all = all.zip(condition).map(|(all, condition)| all & condition);
    }
    all
}

fn with_symbols(element: Element, mut replace: impl FnMut(Symbol) -> SymInt) -> Element {
    let symbols = element.uses().symbols.into_iter();
    let mut rewriter = symbols.fold(Rewriter::new(), |rewriter, symbol| {
        rewriter.with_atom(Atom::Symbol(symbol), replace(symbol))
    });
    rewriter.element(element)
}

/// `condition`, given that `count` is not zero.
fn unless_empty(condition: Element, count: SymInt) -> Element {
    with_symbols(condition, |symbol| {
        let mut at_zero = Rewriter::new().with_atom(Atom::Symbol(symbol), 0.into());
        match symbol.min == 0 && symbol.max > 0 && at_zero.index(count).is(0) {
            true => SymInt::symbol(symbol.name(), 1, symbol.max),
            false => symbol.into(),
        }
    })
}

/// `condition` at sizes like those that export traces with: distinct, inside their ranges and not
/// at their ends, and divisible by what a model is likely to divide them by.
fn at_ordinary_sizes(condition: Element) -> Element {
    let mut size = 0;
    with_symbols(condition, |symbol| {
        size += 5040;
        let even_below_max = ((symbol.max - 1) & !1).max(2).min(symbol.max);
        size.min(even_below_max).max(symbol.min).into()
    })
}
