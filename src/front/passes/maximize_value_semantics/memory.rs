//! The contents of every storage and view, at the point that the rewrite has reached.
//!
//! A storage is a tree of views. A write stays in the view that received it until another view is
//! read; only then does it go back towards the base, as far as is needed. Views that a write has
//! made stale are taken again when they are read. So no op is made that nothing asked for.
//!
//! Note "Origins": where it is not known whether two tensors share memory, each has a storage of
//! its own, and the two have an origin in common. Writing one makes a later use of the other an
//! error; a program that does not do so means the same either way. Where one is a copy of the other
//! at all but a few sizes, such a use is no error, but relies on the copy: see Note "Exceptions".

use cranelift_entity::{PrimaryMap, entity_impl};
use opsmith_runtime::Result;
use rustc_hash::FxHashSet;

use super::link::{Link, Step, View};
use crate::ir::{Builder, Module, Op, Structural, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Storage(u32);
entity_impl!(Storage);

/// An allocation, or the identity of a list.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Origin(u32);
entity_impl!(Origin);

/// Counts writes, so that a larger number is later.
pub(super) type Time = usize;

pub(super) struct ViewData {
    storage: Storage,
    pub(super) link: Option<Link>,
    /// The parent of the highest link above this view that has no inverse.
    pub(super) anchor: Option<View>,
    pub(super) ty: Type,
    /// The contents, if `version` is the storage's.
    pub(super) value: Value,
    version: usize,
    /// Whether `value` lacks only the write that waits in a view below.
    is_pending: bool,
}

struct StorageData {
    base: View,
    /// The highest view that has seen the last write. All above it are pending.
    newest: View,
    version: usize,
    writes: usize,
    /// How many of the open regions it was made in, or has been brought into.
    depth: usize,
    origins: Vec<Share>,
    /// How many of those, at the start, are containers that this may be.
    identities: usize,
}

/// An origin that a storage may share.
struct Share {
    origin: Origin,
    /// The time up to which the storage has seen the writes to it.
    seen: Time,
    /// The number of an exception without which it is not shared.
    exception: Option<usize>,
}

struct OriginData {
    is_container: bool,
    writes: Vec<Write>,
}

struct Write {
    time: Time,
    op: Op,
    /// That of the writer's share.
    exception: Option<usize>,
}

/// A block of a `prim.If` or a `prim.Loop` that is being rewritten.
pub(super) struct Region {
    op: Op,
    pub(super) start: Time,
    pub(super) first_origin: Origin,
    pub(super) captures: Vec<Capture>,
}

/// A storage from outside that a region uses.
pub(super) struct Capture {
    pub(super) base: View,
    /// The contents before the region's op, and at the start of its block.
    pub(super) outside: Value,
    pub(super) inside: Value,
    /// The contents at the end of the block, if the block wrote them.
    pub(super) written: Option<Value>,
    writes_before: usize,
}

#[derive(Default)]
pub(super) struct Memory {
    pub(super) views: PrimaryMap<View, ViewData>,
    storages: PrimaryMap<Storage, StorageData>,
    origins: PrimaryMap<Origin, OriginData>,
    regions: Vec<Region>,
    now: Time,
    /// The exceptions that would change what some use sees.
    relied_on: FxHashSet<usize>,
}

impl Share {
    fn new(origin: Origin, seen: Time) -> Self {
        Self {
            origin,
            seen,
            exception: None,
        }
    }

    fn write(&mut self, origins: &mut PrimaryMap<Origin, OriginData>, time: Time, op: Op) {
        let exception = self.exception;
        origins[self.origin].writes.push(Write {
            time,
            op,
            exception,
        });
        self.seen = time;
    }
}

impl Memory {
    fn storage(&mut self, view: View) -> &mut StorageData {
        &mut self.storages[self.views[view].storage]
    }

    /// A new storage that holds `value`, and may share the memory of `shared`.
    pub(super) fn allocate(&mut self, module: &Module, value: Value, shared: &[Origin]) -> View {
        let ty = module.ty(value).clone();
        let is_container = ty.as_tensor().is_none();
        let mut origins = shared.to_vec();
        origins.retain(|&origin| is_container || !self.origins[origin].is_container);
        origins.sort_unstable();
        origins.dedup();
        for wanted in [false, is_container] {
            if !origins
                .iter()
                .any(|&origin| self.origins[origin].is_container == wanted)
            {
                origins.push(self.origins.push(OriginData {
                    is_container: wanted,
                    writes: Vec::new(),
                }));
            }
        }
        origins.sort_by_key(|&origin| !self.origins[origin].is_container);
        let identities = origins.partition_point(|&origin| self.origins[origin].is_container);
        let base = self.views.next_key();
        let storage = self.storages.push(StorageData {
            base,
            newest: base,
            version: 0,
            writes: 0,
            identities,
            depth: self.regions.len(),
            origins: origins
                .into_iter()
                .map(|origin| Share::new(origin, self.now))
                .collect(),
        });
        self.views.push(ViewData {
            storage,
            link: None,
            anchor: None,
            ty,
            value,
            version: 0,
            is_pending: false,
        })
    }

    /// Has the new storage of `view` share the memory of `shared` in the exception of that number.
    pub(super) fn share_in_exception(&mut self, view: View, shared: &[Origin], number: usize) {
        let (seen, exception) = (self.now, Some(number));
        let share = |&origin: &Origin| Share {
            origin,
            seen,
            exception,
        };
        self.storage(view).origins.extend(shared.iter().map(share));
    }

    pub(super) fn relies_on_copy(&self, exception: usize) -> bool {
        self.relied_on.contains(&exception)
    }

    pub(super) fn now(&self) -> Time {
        self.now
    }

    /// A view of `parent`, which was just read, whose contents are now `value`.
    pub(super) fn add_view(
        &mut self,
        module: &Module,
        parent: View,
        step: Step,
        value: Value,
    ) -> View {
        let link = Link { parent, step };
        let anchor = self.views[parent]
            .anchor
            .or(link.inverse(module).is_none().then_some(parent));
        let view = ViewData {
            storage: self.views[parent].storage,
            link: Some(link),
            anchor,
            ty: module.ty(value).clone(),
            value,
            version: self.storage(parent).version,
            is_pending: false,
        };
        self.views.push(view)
    }

    pub(super) fn origins(&self, view: View) -> impl Iterator<Item = Origin> {
        self.storages[self.views[view].storage]
            .origins
            .iter()
            .map(|share| share.origin)
    }

    pub(super) fn is_written(&self, view: View) -> bool {
        self.storages[self.views[view].storage].writes > 0
    }

    /// The op that last wrote memory of `origin`, if that was after `time`.
    pub(super) fn write_since(&self, origin: Origin, time: Time) -> Option<Op> {
        let write = self.origins[origin].writes.last()?;
        (write.time > time).then_some(write.op)
    }

    /// Refuses a use of `view` after a write that may or may not have changed it.
    pub(super) fn check(&mut self, module: &Module, view: View) -> Result<()> {
        for share in &mut self.storages[self.views[view].storage].origins {
            let writes = self.origins[share.origin].writes.iter().rev();
            for write in writes.take_while(|write| write.time > share.seen) {
                // Either copy keeps the two apart, and the later one lies between them.
                match write.exception.max(share.exception) {
                    Some(exception) => self.relied_on.insert(exception),
                    None => return Err(undecided(module, write.op)),
                };
            }
            share.seen = self.now;
        }
        Ok(())
    }

    pub(super) fn read(&mut self, builder: &mut Builder, view: View) -> Result<Value> {
        self.check(builder.module, view)?;
        self.capture(builder.module, view)?;
        self.refresh(builder, view)
    }

    /// `op` replaces the contents of `view` with `value`.
    pub(super) fn write(
        &mut self,
        builder: &mut Builder,
        op: Op,
        view: View,
        value: Value,
    ) -> Result<()> {
        self.check(builder.module, view)?;
        self.store(builder, view, value)?;
        self.now += 1;
        for share in &mut self.storages[self.views[view].storage].origins {
            share.write(&mut self.origins, self.now, op);
        }
        Ok(())
    }

    /// `op` changes the container `view`, which may hold the memory of `added` from now on.
    pub(super) fn extend(
        &mut self,
        module: &mut Module,
        op: Op,
        view: View,
        added: &[Origin],
    ) -> Result<Value> {
        self.capture(module, view)?;
        self.now += 1;
        let StorageData {
            origins,
            identities,
            ..
        } = &mut self.storages[self.views[view].storage];
        for share in &mut origins[..*identities] {
            let last = self.origins[share.origin].writes.last();
            if let Some(write) = last.filter(|write| write.time > share.seen) {
                return Err(undecided(module, write.op));
            }
            share.write(&mut self.origins, self.now, op);
        }
        for &origin in added {
            // In a loop, a write that comes earlier in the body also comes later.
            let is_older = |region: &&Region| {
                module.is(region.op, Structural::Loop) && origin < region.first_origin
            };
            origins.push(Share::new(
                origin,
                self.regions
                    .iter()
                    .find(is_older)
                    .map_or(self.now, |region| region.start),
            ));
        }
        Ok(self.views[view].value)
    }

    /// Where a write to `view` goes next.
    fn above(&self, view: View) -> Option<View> {
        let view = &self.views[view];
        view.anchor.or(view.link.map(|link| link.parent))
    }

    fn set(&mut self, view: View, value: Value) {
        let version = self.storage(view).version;
        let view = &mut self.views[view];
        (view.value, view.version, view.is_pending) = (value, version, false);
    }

    /// Brings `view` up to date.
    fn refresh(&mut self, builder: &mut Builder, view: View) -> Result<Value> {
        let version = self.storage(view).version;
        let (mut stale, mut top) = (Vec::new(), view);
        while self.views[top].version != version && !self.views[top].is_pending {
            stale.push(top);
            top = self.views[top]
                .link
                .expect("a base is up to date or pending")
                .parent;
        }
        while self.views[top].is_pending {
            let newest = self.storage(view).newest;
            let above = self
                .above(newest)
                .expect("a pending view is above the newest");
            let value = self.undo(builder, newest)?;
            self.set(above, value);
            self.storage(view).newest = above;
        }
        for view in stale.into_iter().rev() {
            let link = self.views[view].link.expect("a stale view has a parent");
            let value = link.apply(builder, self.views[link.parent].value, &self.views[view].ty)?;
            self.set(view, value);
        }
        Ok(self.views[view].value)
    }

    /// Replaces the contents of `view`, without the bookkeeping of Note "Origins".
    pub(super) fn store(&mut self, builder: &mut Builder, view: View, value: Value) -> Result<()> {
        self.capture(builder.module, view)?;
        if let Some(above) = self.above(view)
            && !self.views[view].is_pending
            && self.storage(view).newest != view
        {
            self.refresh(builder, above)?;
            let mut next = Some(above);
            while let Some(view) = next.filter(|&view| !self.views[view].is_pending) {
                self.views[view].is_pending = true;
                next = self.above(view);
            }
            self.storage(view).newest = view;
        }
        self.storage(view).writes += 1;
        self.reset(view, value);
        Ok(())
    }

    /// Makes `view`, the newest or one above it, the only view that is up to date.
    fn reset(&mut self, view: View, value: Value) {
        let mut below = self.storage(view).newest;
        while below != view {
            self.views[below].is_pending = false;
            below = self.above(below).expect("the view is above the newest");
        }
        let storage = self.storage(view);
        (storage.newest, storage.version) = (view, storage.version + 1);
        self.set(view, value);
    }

    /// Brings the storage of `view` into each open region that has not used it yet. A loop gets an
    /// argument for it, in case it turns out to write it.
    fn capture(&mut self, module: &mut Module, view: View) -> Result<()> {
        let base = self.storage(view).base;
        for depth in self.storage(view).depth..self.regions.len() {
            let op = self.regions[depth].op;
            let outside = self.refresh(&mut Builder::before(module, op), base)?;
            let inside = match module.is(op, Structural::Loop) {
                true => module.add_argument(module.body(op, 0), self.views[base].ty.clone()),
                false => outside,
            };
            self.reset(base, inside);
            let storage = self.storage(view);
            storage.depth = depth + 1;
            let writes_before = storage.writes;
            let capture = Capture {
                base,
                outside,
                inside,
                written: None,
                writes_before,
            };
            self.regions[depth].captures.push(capture);
        }
        Ok(())
    }

    pub(super) fn enter(&mut self, op: Op) {
        let (start, first_origin) = (self.now, self.origins.next_key());
        self.regions.push(Region {
            op,
            start,
            first_origin,
            captures: Vec::new(),
        });
    }

    /// Ends the innermost region, and puts its captures back as they were before it.
    pub(super) fn leave(&mut self, builder: &mut Builder) -> Result<Region> {
        let mut region = self.regions.pop().expect("a region is open");
        for capture in &mut region.captures {
            if self.storage(capture.base).writes != capture.writes_before {
                let value = self.refresh(builder, capture.base)?;
                capture.written = Some(builder.cast(value, &self.views[capture.base].ty));
            }
            self.reset(capture.base, capture.outside);
            self.storage(capture.base).depth = self.regions.len();
        }
        Ok(region)
    }
}

/// The error for a `write` whose effect on some other tensor is not known.
pub(super) fn undecided(module: &Module, write: Op) -> opsmith_runtime::Error {
    let message = "a write that may or may not change another tensor that is used later: whether \
        the two share memory depends on strides, types or choices that are not known here";
    module.error(write, message)
}
