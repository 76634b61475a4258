//! Windows that slide over the last dimensions of a tensor.
//!
//! The last axes of the nest are their positions and its last steps their taps. Pairing them by
//! place also finds a window of one tap, of which the index shows nothing.

use super::view::{Access, Affine};
use super::{Unpad, before_cast, roles, shared_steps};
use crate::back::schedule::mentions;
use crate::loops::{BinaryOp, Dims, Element, Fold, Graph, Load, Rewriter, SymInt, Variable};

/// No dialect has a window of more dimensions.
const MAX_RANK: usize = 3;

/// At `position` and `tap`, a window reads `stride * position + dilation * tap - before` of `source`.
#[derive(Clone, Copy)]
pub(crate) struct Slide {
    pub position: Variable,
    pub tap: Variable,
    pub source: Variable,
    pub stride: i64,
    pub dilation: i64,
    pub before: i64,
    pub after: i64,
}

pub(crate) struct Window {
    pub slides: Vec<Slide>,
    /// What lies under the windows, at each slide's `source`.
    pub image: Element,
    /// What lies in the padding, in the dtype of `image`.
    pub fill: Element,
}

/// Its padding is zeros.
pub(crate) struct Convolution {
    pub window: Window,
    pub weight: Element,
    pub batch: Vec<Variable>,
    pub groups: Vec<Variable>,
    /// These and the channels are those of one group.
    pub filters: Vec<Variable>,
    pub channels: Vec<Variable>,
}

pub(crate) struct Pooling {
    pub window: Window,
    /// `Add` or `Max`. The padding is its identity.
    pub op: BinaryOp,
    pub batch: Vec<Variable>,
    pub channels: Vec<Variable>,
}

fn last<T>(items: &[T], count: usize) -> Option<(&[T], &[T])> {
    items.split_at_checked(items.len().checked_sub(count)?)
}

impl Slide {
    /// With where `source` starts in a dimension of `size`. The extent of `source` is yet to be found.
    fn of(
        index: SymInt,
        size: SymInt,
        [position, tap, source]: [Variable; 3],
        is_padded: bool,
    ) -> Option<(Self, i64)> {
        let affine = Affine::of(index)?;
        let slope = |variable: Variable| match affine.slopes.iter().find(|it| it.0 == variable) {
            Some((_, slope)) => slope.as_constant().filter(|&slope| slope > 0),
            None => variable.extent.is(1).then_some(1),
        };
        let (stride, dilation) = (slope(position)?, slope(tap)?);
        let offset = index - position.index() * stride - tap.index() * dilation;
        let (offset, taps) = (offset.as_constant()?, tap.extent.as_constant()?);
        let (start, before) = (offset.max(0), (-offset).max(0));
        let (available, reach) = (size - start, dilation * (taps - 1) + 1);
        let needed = (position.extent - 1) * stride + reach - before;
        let suffices =
            |&after: &i64| (available + before + after - reach) / stride + 1 == position.extent;
        let overhang = (needed - available).as_constant().map(|it| it.max(0));
        let most = if is_padded { reach.min(64) + 1 } else { 0 };
        let (extent, after) = match overhang.into_iter().chain(0..=most).find(suffices) {
            Some(after) => (available, after),
            None if !is_padded || needed.is_at_most(available) => (needed, 0),
            None => return None,
        };
        let slide = Self {
            position,
            tap,
            source: Variable { extent, ..source },
            stride,
            dilation,
            before,
            after,
        };
        (extent.range().max > 0).then_some((slide, start))
    }
}

impl Window {
    /// The window of `rank` dimensions through which `fold` reads `value`.
    fn of(
        fold: &Fold,
        rank: usize,
        value: Element,
        graph: &Graph,
        unpad: Unpad<'_>,
    ) -> Option<Self> {
        let access = Access::of(before_cast(value), graph)?;
        let Access { load, fill } = match access.fill {
            None => unpad(access.load).unwrap_or(access),
            Some(_) => access,
        };
        let (positions, taps) = (last(&fold.axes, rank)?.1, last(&fold.steps, rank)?.1);
        let (outer, inner) = last(&load.index, rank)?;
        let shape = graph.tensors[load.tensor].shape;
        let is_apart = |(&index, size): (&SymInt, SymInt)| {
            (fill.is_none() || index.is_within(size))
                && !positions.iter().chain(taps).any(|&it| mentions(index, it))
        };
        if !(1..=MAX_RANK).contains(&rank) || !outer.iter().zip(shape).all(is_apart) {
            return None;
        }
        let spare = fold.axes.iter().chain(&fold.steps).map(|it| it.number);
        let sources = shape.tail(rank).variables(spare.max()? + 1);
        let (mut slides, mut index) = (Vec::new(), outer.to_vec());
        for (axis, &source) in sources.iter().enumerate() {
            let variables = [positions[axis], taps[axis], source];
            let (slide, start) = Slide::of(inner[axis], source.extent, variables, fill.is_some())?;
            index.push(slide.source.index() + start);
            slides.push(slide);
        }
        let (index, dtype) = (index.into(), value.dtype());
        Some(Self {
            slides,
            image: Load { index, ..load }.element().to(dtype),
            fill: fill.map_or(Element::zero(dtype), |fill| fill.to(dtype)),
        })
    }

    pub(crate) fn is_padded(&self) -> bool {
        self.slides.iter().any(|it| it.before + it.after > 0)
    }

    /// Puts slides over one element in front, until there are `rank`.
    pub(crate) fn lift(&mut self, rank: usize) {
        let one = Dims::from([1]).variables(0)[0];
        while self.slides.len() < rank {
            let (position, tap, source) = (one, one, one);
            let slide = Slide {
                position,
                tap,
                source,
                stride: 1,
                dilation: 1,
                before: 0,
                after: 0,
            };
            self.slides.insert(0, slide);
        }
    }

    /// `head`, one group for each slide, and `tail`.
    pub(crate) fn among<'a>(
        &'a self,
        head: &[&'a [Variable]],
        pick: fn(&Slide) -> &Variable,
        tail: &[&'a [Variable]],
    ) -> Vec<&'a [Variable]> {
        let own = self.slides.iter().map(|it| std::slice::from_ref(pick(it)));
        let head = head.iter().copied();
        head.chain(own).chain(tail.iter().copied()).collect()
    }

    pub(crate) fn each<T>(&self, pick: impl Fn(&Slide) -> T) -> Vec<T> {
        self.slides.iter().map(pick).collect()
    }
}

impl Convolution {
    pub(super) fn of(
        fold: &Fold,
        factors: [Element; 2],
        graph: &Graph,
        unpad: Unpad<'_>,
    ) -> Option<Self> {
        let (channel, taps) = fold.steps.split_first()?;
        // A transposed convolution meets its taps in reverse.
        let index = Access::of(before_cast(factors[0]), graph)?.load.index;
        let forwards = |&tap: &Variable| {
            let mut slopes = index
                .into_iter()
                .filter_map(Affine::of)
                .flat_map(|it| it.slopes);
            match slopes.any(|it| it.0 == tap && it.1.is_at_most(-1)) {
                true => tap.extent - 1 - tap.index(),
                false => tap.index(),
            }
        };
        let mut rewriter =
            Rewriter::new().with_variables(taps, taps.iter().map(forwards).collect());
        let [image, weight] = factors.map(|factor| rewriter.element(factor));
        let window = Window::of(fold, taps.len(), image, graph, unpad)?;
        let (outer, positions) = last(&fold.axes, taps.len())?;
        let [groups, batch, filters] = roles(outer, [image, weight]);
        if positions.iter().any(|&it| mentions(weight, it))
            || (window.is_padded() && window.fill.as_f64() != Some(0.0))
        {
            return None;
        }
        Some(Self {
            channels: shared_steps(&[*channel], factors)?,
            window,
            weight,
            batch,
            groups,
            filters,
        })
    }

    /// Whether each filter sees one channel.
    pub(crate) fn is_depthwise(&self) -> bool {
        !self.groups.is_empty() && self.channels.is_empty()
    }
}

impl Pooling {
    pub(super) fn of(fold: &Fold, op: BinaryOp, term: Element, graph: &Graph) -> Option<Self> {
        let window = Window::of(fold, fold.steps.len(), term, graph, &|_| None)?;
        let slides = |it: &Slide| !it.position.extent.is(1) && !it.tap.extent.is(1);
        let is_neutral = window.fill.as_number() == op.identity(term.dtype());
        let is_pooling = matches!(op, BinaryOp::Add | BinaryOp::Max)
            && match window.is_padded() {
                true => is_neutral,
                false => window.slides.iter().any(slides),
            };
        let outer = last(&fold.axes, fold.steps.len())?.0;
        let (batch, channels) = outer.split_at(outer.len().saturating_sub(1));
        is_pooling.then(|| Self {
            window,
            op,
            batch: batch.to_vec(),
            channels: channels.to_vec(),
        })
    }
}
