//! Recorded sizes, strides and dtypes as the IR's types.

use std::collections::BTreeMap;

use opsmith_runtime::{Result, bail, error};
use rustc_hash::FxHashMap;

use super::schema::{self, Range, Size, TensorMeta};
use crate::ir::{Layout, TensorKind, TensorType};
use crate::loops::SymInt;
use crate::loops::formula::Formula;

pub(super) struct Sizes<'a> {
    ranges: &'a BTreeMap<String, Range>,
    parsed: FxHashMap<&'a str, Option<SymInt>>,
}

/// The least and greatest size that PyTorch's loaded program accepts. It ignores a minimum of 2 or
/// less, which export assumes while it traces.
pub(super) fn accepted(range: Range) -> (i64, i64) {
    let min = range.min_val.filter(|&min| min > 2).unwrap_or(0);
    let max = range.max_val.unwrap_or(i64::MAX);
    (min.min(SymInt::MAX_SIZE), max.min(SymInt::MAX_SIZE))
}

impl<'a> Sizes<'a> {
    pub(super) fn new(ranges: &'a BTreeMap<String, Range>) -> Result<Self> {
        for (name, &range) in ranges {
            let (min, max) = accepted(range);
            if name.starts_with('s') && min > max {
                bail!("the size `{name}` has the empty range {min} to {max}");
            }
        }
        let parsed = FxHashMap::default();
        Ok(Self { ranges, parsed })
    }

    pub(super) fn symbol(&self, name: &str) -> SymInt {
        let range = self.ranges.get(name).copied().unwrap_or_default();
        // A number that is read from data, `u0`, may be negative.
        let (min, max) = match name.starts_with('s') {
            true => accepted(range),
            false => {
                let limit = |value: i64| value.clamp(-SymInt::MAX_SIZE, SymInt::MAX_SIZE);
                let min = limit(range.min_val.unwrap_or(i64::MIN));
                (min, limit(range.max_val.unwrap_or(i64::MAX)).max(min))
            }
        };
        SymInt::symbol(name, min, max)
    }

    /// `None` for a formula that symbolic integers cannot express, such as one with floats.
    pub(super) fn size(&mut self, size: &'a Size) -> Option<SymInt> {
        let text = match size {
            Size::Constant(value) => return Some((*value).into()),
            Size::Formula { expr_str } => expr_str.as_str(),
        };
        if let Some(&known) = self.parsed.get(text) {
            return known;
        }
        let leaf = |formula: &Formula| match formula {
            Formula::Apply(name, operands) if name == "Symbol" => match &operands[..] {
                [Formula::Text(symbol)] => Some(self.symbol(symbol)),
                _ => None,
            },
            _ => None,
        };
        let size = Formula::parse(text)
            .ok()
            .and_then(|found| found.size(&leaf));
        self.parsed.insert(text, size);
        size
    }

    pub(super) fn tensor_type(
        &mut self,
        kind: TensorKind,
        meta: &'a TensorMeta,
    ) -> Result<TensorType> {
        if meta.layout != schema::STRIDED {
            bail!("sparse and MKL-DNN tensors are not supported");
        }
        let element = schema::element_type(meta.dtype)
            .ok_or_else(|| error!("the dtype number {} is not known", meta.dtype))?;
        let sizes: Vec<_> = meta.sizes.iter().map(|size| self.size(size)).collect();
        let mut constants = sizes.iter().filter_map(|size| (*size)?.as_constant());
        if let Some(size) = constants.find(|size| !(0..=SymInt::MAX_SIZE).contains(size)) {
            bail!("a tensor is recorded with the size {size}");
        }
        Ok(TensorType {
            sizes: Some(sizes),
            element,
            ..TensorType::unknown(kind)
        })
    }

    pub(super) fn layout(&mut self, meta: &'a TensorMeta) -> Option<Layout> {
        let strides = meta.strides.iter().map(|stride| self.size(stride));
        let strides: Vec<SymInt> = strides.collect::<Option<_>>()?;
        let offset = self.size(&meta.storage_offset)?;
        (strides.len() == meta.sizes.len()).then_some(Layout { strides, offset })
    }
}
