//! `prim.If` and `prim.Loop`: a storage that a region writes becomes one more result.

use opsmith_runtime::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Rewrite;
use super::link::View;
use super::memory::{Origin, Region, undecided};
use crate::ir::{Block, Builder, Op, Structural, Value};

/// What a block passes on in one position.
struct Passed {
    view: Option<View>,
    origins: Vec<Origin>,
}

impl Rewrite<'_> {
    /// Rewrites the innermost open region's `block`, and closes it.
    fn region(&mut self, block: Block) -> Result<(Region, Op, Vec<Passed>)> {
        let end = self.block(block)?;
        let passed = |&value: &Value| Passed {
            view: self.view(value),
            origins: self.origins(&[value]),
        };
        let passed = self.module.operands(end).iter().map(passed).collect();
        self.read_operands(end)?;
        let region = self.memory.leave(&mut Builder::before(self.module, end))?;
        Ok((region, end, passed))
    }

    /// Adds a result to `op` that holds the new contents of `base`.
    fn add_written_result(&mut self, op: Op, base: View) -> Result<()> {
        let result = self
            .module
            .add_result(op, self.memory.views[base].ty.clone());
        self.memory
            .store(&mut Builder::after(self.module, op), base, result)
    }

    pub(super) fn branch(&mut self, op: Op) -> Result<()> {
        self.read_operands(op)?;
        let mut branch = |index| {
            self.memory.enter(op);
            self.region(self.module.body(op, index))
        };
        let branches = [branch(0)?, branch(1)?];
        let results = self.module.results(op).to_vec();

        let written = branches.each_ref().map(|(region, ..)| {
            let captures = region.captures.iter();
            captures
                .filter_map(|capture| Some((capture.base, capture.written?)))
                .collect::<FxHashMap<_, _>>()
        });
        let mut done = FxHashSet::default();
        for capture in branches.iter().flat_map(|(region, ..)| &region.captures) {
            if capture.written.is_none() || !done.insert(capture.base) {
                continue;
            }
            for ((_, end, _), written) in branches.iter().zip(&written) {
                let value = written
                    .get(&capture.base)
                    .copied()
                    .unwrap_or(capture.outside);
                let ty = &self.memory.views[capture.base].ty;
                let value = Builder::before(self.module, *end).cast(value, ty);
                self.module.add_operand(*end, value);
            }
            self.add_written_result(op, capture.base)?;
        }

        for (index, result) in results.into_iter().enumerate() {
            let [first, second] = branches.each_ref().map(|(.., passed)| &passed[index]);
            match first.view.filter(|_| first.view == second.view) {
                Some(view) => self.alias(result, view),
                None => self.allocate(
                    result,
                    &[first.origins.as_slice(), &second.origins].concat(),
                ),
            }
        }
        Ok(())
    }

    pub(super) fn repeat(&mut self, op: Op) -> Result<()> {
        let body = self.module.body(op, 0);
        let arguments = self.module.arguments(body)[1..].to_vec();
        let last = self
            .module
            .terminator(body)
            .expect("a loop's body has a terminator");
        // A tensor that is passed on as it came is the same tensor in every trip.
        let start = |(index, &argument): (usize, &Value)| {
            let (initial, mut next) = (
                self.module.operands(op)[2 + index],
                self.module.operands(last)[1 + index],
            );
            while let Some(cast) = self.module.defined_by(next, Structural::StaticInfoCast) {
                next = self.module.operands(cast)[0];
            }
            Passed {
                view: self.view(initial).filter(|_| next == argument),
                origins: self.origins(&[initial]),
            }
        };
        let starts: Vec<Passed> = arguments.iter().enumerate().map(start).collect();
        self.read_operands(op)?;

        let list_writes = self.list_writes;
        self.memory.enter(op);
        for (&argument, start) in arguments.iter().zip(&starts) {
            match start.view {
                Some(view) => self.alias(argument, view),
                None => self.allocate(argument, &start.origins),
            }
        }
        let (region, end, passed) = self.region(body)?;
        let nexts = &passed[1..];
        // The next trip uses the captures again.
        for capture in &region.captures {
            self.memory.check(self.module, capture.base)?;
        }
        let entangled = self.entangled(&region, &starts, nexts, self.list_writes != list_writes)?;

        let results = self.module.results(op).to_vec();
        for capture in &region.captures {
            match capture.written {
                Some(value) => {
                    let ty = &self.memory.views[capture.base].ty;
                    let initial = Builder::before(self.module, op).cast(capture.outside, ty);
                    self.module.add_operand(op, initial);
                    self.module.add_operand(end, value);
                    self.add_written_result(op, capture.base)?;
                }
                None => self.module.replace_uses(capture.inside, capture.outside),
            }
        }
        for (index, capture) in region.captures.iter().enumerate().rev() {
            if capture.written.is_none() {
                self.module
                    .remove_argument(body, 1 + arguments.len() + index);
            }
        }
        for (result, (start, next)) in results.into_iter().zip(starts.iter().zip(nexts)) {
            match start.view {
                Some(view) => self.alias(result, view),
                None => self.allocate(
                    result,
                    &[start.origins.as_slice(), &next.origins, &entangled].concat(),
                ),
            }
        }
        Ok(())
    }

    /// The body was rewritten as if each carried tensor shared only what its first value shares.
    /// If a trip passes on more than that, this returns all that the carried values may share, and
    /// refuses a write to any of it.
    fn entangled(
        &self,
        region: &Region,
        starts: &[Passed],
        nexts: &[Passed],
        changes_lists: bool,
    ) -> Result<Vec<Origin>> {
        let carried = || {
            starts
                .iter()
                .zip(nexts)
                .filter(|(start, _)| start.view.is_none())
        };
        let mut made_inside = FxHashSet::default();
        let mut is_entangled = changes_lists;
        for (start, next) in carried() {
            for origin in next
                .origins
                .iter()
                .filter(|origin| !start.origins.contains(origin))
            {
                is_entangled |= *origin < region.first_origin || !made_inside.insert(origin);
            }
        }
        if !is_entangled {
            return Ok(Vec::new());
        }
        let all = carried().flat_map(|(start, next)| start.origins.iter().chain(&next.origins));
        let all: Vec<Origin> = all.copied().collect();
        let older = all.iter().filter(|&&origin| origin < region.first_origin);
        match older
            .filter_map(|&origin| self.memory.write_since(origin, region.start))
            .find(|&write| self.module.is(write, Structural::Overwrite))
        {
            Some(write) => Err(undecided(self.module, write)),
            None => Ok(all),
        }
    }
}
