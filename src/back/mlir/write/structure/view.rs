//! Index patterns as moves of whole tensors.
//!
//! Note "Frames": a frame says what runs along each dimension of a tensor. Each of its items is a
//! loop variable, or 0 for a dimension of one element. A load at a frame needs no move at all.

use crate::loops::{
    Atom, Dims, Element, Graph, Kind, Load, Rewriter, Scatter, SymInt, Uses, Variable,
};

/// More digits than a chain of reshapes and repeats has in practice.
const MAX_DIGITS: u32 = 8;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Move {
    Reshape(Dims),
    /// The strides are positive.
    Slice {
        starts: Dims,
        sizes: Dims,
        strides: Vec<i64>,
    },
    Reverse(Vec<usize>),
    /// Dimension `i` of the result is dimension `order[i]` of the operand.
    Transpose(Vec<usize>),
    /// Dimension `i` of the operand is dimension `places[i]` of the result. They ascend.
    Broadcast {
        places: Vec<usize>,
        shape: Dims,
    },
    /// `fill` is a constant.
    Pad {
        before: Dims,
        after: Dims,
        fill: Element,
    },
}

impl Move {
    /// The shape of the result, given the operand's.
    pub(crate) fn shape(&self, from: Dims) -> Dims {
        match self {
            Self::Reshape(shape) | Self::Broadcast { shape, .. } => *shape,
            Self::Slice { sizes, .. } => *sizes,
            Self::Reverse(_) => from,
            Self::Transpose(order) => order.iter().map(|&axis| from[axis]).collect(),
            Self::Pad { before, after, .. } => (0..from.len())
                .map(|axis| before[axis] + from[axis] + after[axis])
                .collect(),
        }
    }
}

pub(crate) fn variable_of(index: SymInt) -> Option<Variable> {
    match index.as_atom()? {
        Atom::Variable(variable) => Some(variable),
        _ => None,
    }
}

/// The frame of `groups` in turn, with a dimension of one element for an empty group.
pub(crate) fn frame(groups: &[&[Variable]]) -> Dims {
    let items = groups.iter().flat_map(|group| {
        let indices = group.iter().map(|variable| variable.index());
        indices.chain(group.is_empty().then(|| 0.into()))
    });
    items.collect()
}

pub(crate) fn frame_shape(frame: Dims) -> Dims {
    let size = |item| variable_of(item).map_or(1.into(), |variable| variable.extent);
    frame.into_iter().map(size).collect()
}

fn without_units(frame: Dims) -> Dims {
    frame.into_iter().filter(|item| !item.is(0)).collect()
}

/// A load, which gives `fill` wherever its index lies outside the tensor, if it has one.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub load: Load,
    pub fill: Option<Element>,
}

impl Access {
    pub(crate) fn of(value: Element, graph: &Graph) -> Option<Self> {
        let Kind::Guard(condition, inner, fill) = value.kind() else {
            return value.as_load().map(|load| Self { load, fill: None });
        };
        let load = inner.as_load()?;
        let is_inside = load.index.inside(graph.tensors[load.tensor].shape);
        (condition == is_inside && fill.as_number().is_some()).then_some(Self {
            load,
            fill: Some(fill),
        })
    }
}

/// An index as `offset` plus multiples of variables. Nothing in it is loaded.
pub(crate) struct Affine {
    pub offset: SymInt,
    pub slopes: Vec<(Variable, SymInt)>,
}

impl Affine {
    pub(crate) fn of(index: SymInt) -> Option<Self> {
        let (mut offset, mut slopes) = (index, Vec::new());
        for variable in Element::from(index).uses().variables {
            let slope;
            (slope, offset) = offset.split(Atom::Variable(variable));
            slopes.push((variable, slope));
        }
        let parts = slopes.iter().map(|(_, slope)| *slope).chain([offset]);
        let uses = Uses::of(parts.map(Element::from));
        let is_fixed = uses.variables.is_empty() && uses.loads.is_empty() && !uses.accumulator;
        is_fixed.then_some(Self { offset, slopes })
    }

    /// The least and the greatest value, if the slopes are constants.
    fn ends(&self) -> Option<[SymInt; 2]> {
        let mut ends = [self.offset; 2];
        for &(variable, slope) in &self.slopes {
            let end = &mut ends[usize::from(slope.as_constant()? > 0)];
            *end = *end + slope * (variable.extent - 1);
        }
        Some(ends)
    }
}

/// Evenly spaced positions, which `variables` visit in row-major order.
struct Run {
    start: SymInt,
    stride: i64,
    variables: Vec<Variable>,
    /// Those that count down.
    reversed: Vec<Variable>,
}

impl Run {
    fn of(index: SymInt) -> Option<Self> {
        let Affine {
            offset: mut start,
            mut slopes,
        } = Affine::of(index)?;
        let mut reversed = Vec::new();
        for (variable, slope) in slopes.iter_mut().filter(|it| !it.1.is_at_least(0)) {
            start = start + *slope * (variable.extent - 1);
            *slope = -*slope;
            reversed.push(*variable);
        }
        let constants = slopes.iter().filter_map(|(_, slope)| slope.as_constant());
        let stride = constants.min().unwrap_or(1);
        let (mut next, mut variables) = (SymInt::from(stride), Vec::new());
        while !slopes.is_empty() {
            let (variable, _) = slopes.remove(slopes.iter().position(|it| it.1 == next)?);
            next = next * variable.extent;
            variables.insert(0, variable);
        }
        Some(Self {
            start,
            stride,
            variables,
            reversed,
        })
    }
}

/// Moves that take a tensor to one with this frame: see the note "Frames".
#[derive(Clone)]
pub(crate) struct View {
    pub moves: Vec<Move>,
    pub frame: Dims,
    /// The shape before each move, and after the last.
    shapes: Vec<Dims>,
}

impl View {
    /// No move yet, of a tensor that has `frame`.
    pub(crate) fn at(frame: Dims) -> Self {
        Self::starting(frame_shape(frame), frame)
    }

    fn starting(shape: Dims, frame: Dims) -> Self {
        Self {
            moves: Vec::new(),
            frame,
            shapes: vec![shape],
        }
    }

    fn shape(&self) -> Dims {
        self.shapes[self.moves.len()]
    }

    /// Adds a move, unless it changes nothing.
    fn push(&mut self, next: Move) {
        if let (Some(Move::Reshape(_)), Move::Reshape(_)) = (self.moves.last(), &next) {
            self.moves.pop();
            self.shapes.pop();
        }
        let shape = next.shape(self.shape());
        let is_idle = match &next {
            Move::Reverse(axes) => axes.is_empty(),
            Move::Transpose(order) => order.is_sorted(),
            _ => shape == self.shape(),
        };
        if !is_idle {
            self.moves.push(next);
            self.shapes.push(shape);
        }
    }

    /// The elements at `index` of a tensor of `shape`, with `fill` outside it, in any frame.
    pub(crate) fn of(index: Dims, shape: Dims, fill: Option<Element>) -> Option<Self> {
        let view = Self::starting(shape, index);
        match fill {
            Some(fill) => view.padded(fill)?,
            None => view,
        }
        .resolved(0)
    }

    /// Here and in the methods below, `frame` is still the index that is to be read.
    fn padded(mut self, fill: Element) -> Option<Self> {
        let (index, shape) = (self.frame, self.shape());
        let margins = |(index, size): (SymInt, SymInt)| {
            if index.is_within(size) {
                return Some((0.into(), 0.into()));
            }
            let [low, high] = Affine::of(index)?.ends()?;
            Some(((-low).max(0), (high + 1 - size).max(0)))
        };
        let margins: Option<(Vec<SymInt>, Vec<SymInt>)> =
            index.into_iter().zip(shape).map(margins).collect();
        let (before, after) = margins?;
        self.frame = index.into_iter().zip(&before).map(|(a, b)| a + b).collect();
        self.push(Move::Pad {
            before: before.into(),
            after: after.into(),
            fill,
        });
        Some(self)
    }

    fn resolved(self, digits: u32) -> Option<Self> {
        (self.clone().by_dimension())
            .or_else(|| self.clone().flat())
            .or_else(|| self.by_digits(digits))
    }

    /// Reverses each dimension that is read backwards in strides. IREE fails to compile a reversal
    /// that comes after such a slice.
    fn turn_strides(&mut self) {
        let is_backwards = |&axis: &usize| {
            Run::of(self.frame[axis]).is_some_and(|it| it.stride > 1 && !it.reversed.is_empty())
        };
        let axes: Vec<_> = (0..self.frame.len()).filter(is_backwards).collect();
        for &axis in &axes {
            self.frame = self
                .frame
                .with(axis, self.shape()[axis] - 1 - self.frame[axis]);
        }
        self.push(Move::Reverse(axes));
    }

    fn by_dimension(mut self) -> Option<Self> {
        self.turn_strides();
        let runs: Vec<Run> = self.frame.into_iter().map(Run::of).collect::<Option<_>>()?;
        let groups: Vec<_> = runs.iter().map(|run| &run.variables[..]).collect();
        let all = groups.concat();
        if (1..all.len()).any(|position| all[..position].contains(&all[position])) {
            return None;
        }
        self.push(Move::Slice {
            starts: runs.iter().map(|run| run.start).collect(),
            sizes: products(&groups),
            strides: runs.iter().map(|run| run.stride).collect(),
        });
        self.frame = frame(&groups);
        self.push(Move::Reshape(frame_shape(self.frame)));
        let is_reversed = |&axis: &usize| {
            let mut reversed = runs.iter().flat_map(|run| &run.reversed);
            reversed.any(|variable| variable.index() == self.frame[axis])
        };
        let reversed = (0..self.frame.len()).filter(is_reversed).collect();
        self.push(Move::Reverse(reversed));
        Some(self)
    }

    fn flat(mut self) -> Option<Self> {
        self.frame = [self.frame.flatten(self.shape())].into();
        self.push(Move::Reshape([self.shape().product()].into()));
        self.by_dimension()
    }

    /// Splits a variable that the index divides in two, and joins them again afterwards.
    fn by_digits(mut self, digits: u32) -> Option<Self> {
        let uses = Uses::of(self.frame.into_iter().map(Element::from));
        let mut atoms: Vec<Atom> = uses.atoms.iter().copied().collect();
        atoms.sort();
        let (whole, count, base) = atoms.into_iter().find_map(|atom| match atom {
            Atom::FloorDiv(whole, base) | Atom::Mod(whole, base) if digits < MAX_DIGITS => {
                let whole = variable_of(whole)?;
                Some((whole, whole.extent.exact_div(base)?, base))
            }
            _ => None,
        })?;
        let spare = uses.variables.iter().map(|it| it.number).max()? + 1;
        let parts = Dims::from([count, base]).variables(spare);
        let [high, low] = [parts[0].index(), parts[1].index()];
        let mut rewriter = Rewriter::new().with_atom(Atom::Variable(whole), high * base + low);
        self.frame = rewriter.dims(self.frame);
        let mut view = self.resolved(digits + 1)?;

        let is_part = |item: &SymInt| !item.is(0) && [high, low].contains(item);
        let place = view.frame.iter().position(is_part).unwrap_or(0);
        let rest: Dims = view.frame.into_iter().filter(|it| !is_part(it)).collect();
        view = view.arranged(rest.inserted(place, low).inserted(place, high));
        view.frame = rest.inserted(place, whole.index());
        view.push(Move::Reshape(frame_shape(view.frame)));
        Some(view)
    }

    /// Goes on to `target`, a frame that has all of this one's variables.
    pub(crate) fn arranged(mut self, target: Dims) -> Self {
        let is_own = |item: &SymInt| !item.is(0) && self.frame.contains(item);
        let places: Vec<usize> = (0..target.len())
            .filter(|&it| is_own(&target[it]))
            .collect();
        let own: Dims = places.iter().map(|&place| target[place]).collect();
        let is_whole = own == without_units(target);
        if is_whole && target.len() == self.frame.len() && own != without_units(self.frame) {
            self.transpose_to(target);
        } else if !is_whole || own != without_units(self.frame) {
            self.frame = without_units(self.frame);
            self.push(Move::Reshape(frame_shape(self.frame)));
            self.transpose_to(own);
        }
        let shape = frame_shape(target);
        self.push(match is_whole {
            true => Move::Reshape(shape),
            false => Move::Broadcast { places, shape },
        });
        self.frame = target;
        self
    }

    /// `target` has the same items as the frame.
    fn transpose_to(&mut self, target: Dims) {
        let mut order = Vec::new();
        for item in target {
            let is_next = |axis: &usize| self.frame[*axis] == item && !order.contains(axis);
            order.extend((0..target.len()).find(is_next));
        }
        self.push(Move::Transpose(order));
    }

    /// The moves to a tensor with one dimension for each of `groups`.
    pub(crate) fn grouped(self, groups: &[&[Variable]]) -> Vec<Move> {
        let mut view = self.arranged(frame(groups));
        view.push(Move::Reshape(products(groups)));
        view.moves
    }

    /// The reverse of [`grouped`](Self::grouped): the start of a view of such a tensor.
    pub(crate) fn of_groups(groups: &[&[Variable]]) -> Self {
        let mut view = Self::starting(products(groups), frame(groups));
        view.push(Move::Reshape(frame_shape(view.frame)));
        view
    }

    /// The shape of the tensor that the moves start from.
    pub(crate) fn source_shape(&self) -> Dims {
        self.shapes[0]
    }
}

/// A slice that a scatter fills with values of its own.
pub(crate) struct Slot {
    pub starts: Dims,
    pub sizes: Dims,
    pub strides: Vec<i64>,
    /// The variables that visit it in row-major order.
    pub axes: Vec<Variable>,
}

impl Slot {
    pub(crate) fn of(scatter: &Scatter, shape: Dims) -> Option<Self> {
        let View { moves, frame, .. } = View::of(scatter.index, shape, None)?;
        let axes: Vec<_> = frame.into_iter().filter_map(variable_of).collect();
        let (starts, sizes, strides, rest) = match &moves[..] {
            [
                Move::Slice {
                    starts,
                    sizes,
                    strides,
                },
                rest @ ..,
            ] => (*starts, *sizes, strides.clone(), rest),
            all => (
                vec![0; shape.len()].into(),
                shape,
                vec![1; shape.len()],
                all,
            ),
        };
        let is_filled = matches!(rest, [] | [Move::Reshape(_)])
            && scatter
                .domain
                .iter()
                .all(|it| it.extent.is(1) || axes.contains(it))
            && scatter.condition.as_bool() == Some(true)
            && !scatter.value.uses().accumulator;
        is_filled.then_some(Self {
            starts,
            sizes,
            strides,
            axes,
        })
    }
}

/// One size for each of `groups`.
pub(crate) fn products(groups: &[&[Variable]]) -> Dims {
    let size = |group: &&[Variable]| Dims::of_extents(group).product();
    groups.iter().map(size).collect()
}
