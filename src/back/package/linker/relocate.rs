//! Relocations: which are filled in here, and which are left to the loader.

use object::elf;
use opsmith_runtime::{Result, bail, error};
use rustc_hash::FxHashMap;

use super::regions::{Region, Regions, Spot};
use crate::back::targets::{Architecture, Target};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Referent {
    Own(Spot),
    /// By its position among the imports.
    Import(usize),
}

/// What the loader writes into one or two words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Pointer {
    Address(Referent),
    /// For x86's `__tls_get_addr`: this library's number, and an offset among its thread-locals.
    Module(i64),
    /// AArch64's function that finds the thread-local at this offset, and its argument.
    Descriptor(i64),
}

/// Where an address goes in an instruction or a word.
#[derive(Clone, Copy)]
enum Field {
    Distance32,
    Distance64,
    Branch,
    /// The distance in pages, for `adrp`.
    Page,
    /// The offset in a page, in units of this many bytes.
    Low(i64),
}

const AARCH64_BRANCH: u32 = 0x1400_0000;
/// `adrp x16, 0; ldr x17, [x16]; br x17`.
const AARCH64_JUMP: [u32; 3] = [0x9000_0010, 0xf940_0211, 0xd61f_0220];
/// `jmp *0(%rip)`.
const X86_JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
/// APX's form of `R_X86_64_REX_GOTPCRELX`.
const R_X86_64_CODE_4_GOTPCRELX: u32 = 43;

pub(super) struct Relocator {
    pub regions: Regions<Vec<u8>>,
    /// The loader's work.
    pub pointers: Vec<(Spot, Pointer)>,
    /// Each field with the place that it must come to refer to.
    fields: Vec<(Spot, Field, Spot)>,
    slots: FxHashMap<Pointer, Spot>,
    jumps: FxHashMap<Referent, Spot>,
    architecture: Architecture,
}

impl Relocator {
    pub(super) fn new(regions: Regions<Vec<u8>>, target: &Target) -> Self {
        Self {
            regions,
            pointers: Vec::new(),
            fields: Vec::new(),
            slots: FxHashMap::default(),
            jumps: FxHashMap::default(),
            architecture: target.architecture(),
        }
    }

    /// A place in the global offset table.
    fn slot(&mut self, pointer: Pointer) -> Spot {
        *self.slots.entry(pointer).or_insert_with(|| {
            let offset = match pointer {
                Pointer::Module(offset) => offset,
                _ => 0,
            };
            let words = [0, offset].map(i64::to_le_bytes);
            let slot = (self.regions).append(Region::Pointers, words.as_flattened(), 16);
            self.pointers.push((slot, pointer));
            slot
        })
    }

    /// The place itself, or code that jumps to an import.
    fn direct(&mut self, referent: Referent) -> Spot {
        if let Referent::Own(spot) = referent {
            return spot;
        }
        let slot = self.slot(Pointer::Address(referent));
        *self.jumps.entry(referent).or_insert_with(|| {
            if self.architecture == Architecture::X86_64 {
                let jump = self.regions.append(Region::Code, &X86_JUMP, 8);
                (self.fields).push((jump.plus(2), Field::Distance32, slot.plus(-4)));
                return jump;
            }
            let words = AARCH64_JUMP.map(u32::to_le_bytes);
            let jump = self.regions.append(Region::Code, words.as_flattened(), 16);
            (self.fields).extend([
                (jump, Field::Page, slot),
                (jump.plus(4), Field::Low(8), slot),
            ]);
            jump
        })
    }

    /// Takes the relocation `kind` of the field `at`.
    pub(super) fn add(&mut self, at: Spot, kind: u32, to: Referent, addend: i64) -> Result<()> {
        let exact = || match to {
            Referent::Own(spot) => Ok(Referent::Own(spot.plus(addend))),
            import if addend == 0 => Ok(import),
            _ => Err(error!(
                "a relocation points inside a function of the C library"
            )),
        };
        let local = || match to {
            Referent::Own(spot) if spot.region == Region::Local => Ok(spot.offset),
            _ => Err(error!("a relocation needs a thread-local variable")),
        };
        let direct = |own: &mut Self| own.direct(to).plus(addend);
        let (field, place) = match kind {
            elf::R_X86_64_64 | elf::R_AARCH64_ABS64 => {
                if ![Region::Local, Region::Pointers, Region::Data].contains(&at.region) {
                    bail!("the loader would have to write to read-only memory");
                }
                self.pointers.push((at, Pointer::Address(exact()?)));
                return Ok(());
            }
            elf::R_X86_64_DTPOFF32 => {
                *self.regions.at(at)? = ((local()? + addend) as i32).to_le_bytes();
                return Ok(());
            }
            elf::R_AARCH64_TLSDESC_CALL => return Ok(()),
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 | elf::R_AARCH64_PREL32 => {
                (Field::Distance32, direct(self))
            }
            elf::R_X86_64_PC64 | elf::R_AARCH64_PREL64 => (Field::Distance64, direct(self)),
            elf::R_X86_64_GOTPCREL
            | elf::R_X86_64_GOTPCRELX
            | elf::R_X86_64_REX_GOTPCRELX
            | R_X86_64_CODE_4_GOTPCRELX => {
                let slot = self.slot(Pointer::Address(to));
                (Field::Distance32, slot.plus(addend))
            }
            elf::R_X86_64_TLSGD | elf::R_X86_64_TLSLD => {
                let is_whole = kind == elf::R_X86_64_TLSLD;
                let slot = self.slot(Pointer::Module(if is_whole { 0 } else { local()? }));
                (Field::Distance32, slot.plus(addend))
            }
            elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => (Field::Branch, direct(self)),
            elf::R_AARCH64_ADR_PREL_PG_HI21 => (Field::Page, direct(self)),
            elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => {
                (Field::Low(1), direct(self))
            }
            elf::R_AARCH64_LDST16_ABS_LO12_NC => (Field::Low(2), direct(self)),
            elf::R_AARCH64_LDST32_ABS_LO12_NC => (Field::Low(4), direct(self)),
            elf::R_AARCH64_LDST64_ABS_LO12_NC => (Field::Low(8), direct(self)),
            elf::R_AARCH64_LDST128_ABS_LO12_NC => (Field::Low(16), direct(self)),
            elf::R_AARCH64_ADR_GOT_PAGE => (Field::Page, self.slot(Pointer::Address(exact()?))),
            elf::R_AARCH64_LD64_GOT_LO12_NC => {
                (Field::Low(8), self.slot(Pointer::Address(exact()?)))
            }
            elf::R_AARCH64_TLSDESC_ADR_PAGE21
            | elf::R_AARCH64_TLSDESC_LD64_LO12
            | elf::R_AARCH64_TLSDESC_ADD_LO12 => {
                let field = match kind {
                    elf::R_AARCH64_TLSDESC_ADR_PAGE21 => Field::Page,
                    elf::R_AARCH64_TLSDESC_LD64_LO12 => Field::Low(8),
                    _ => Field::Low(1),
                };
                (field, self.slot(Pointer::Descriptor(local()? + addend)))
            }
            _ => bail!("relocations of type {kind} are unknown"),
        };
        let at = match field {
            Field::Page if at.offset % 4096 >= 4088 => self.move_aside(at)?,
            _ => at,
        };
        self.fields.push((at, field, place));
        Ok(())
    }

    /// A Cortex-A53 may miscompute an address after an `adrp` in the last two words of a page
    /// (Arm's erratum 843419), so such an instruction runs elsewhere.
    fn move_aside(&mut self, at: Spot) -> Result<Spot> {
        let branch = AARCH64_BRANCH.to_le_bytes();
        let instruction = std::mem::replace(self.regions.at(at)?, branch);
        let aside = (self.regions).append(Region::Code, [instruction, branch].as_flattened(), 16);
        self.fields.push((at, Field::Branch, aside));
        (self.fields).push((aside.plus(4), Field::Branch, at.plus(4)));
        Ok(aside)
    }

    /// Fills in every field, now that each place has an `address`.
    pub(super) fn apply(&mut self, address: impl Fn(Spot) -> i64) -> Result<()> {
        let signed = |value: i64, bits: u32| match (value >> (bits - 1)).wrapping_add(1) {
            0 | 1 => Ok(value as u32 & (u32::MAX >> (32 - bits))),
            _ => Err(error!(
                "the code is too large for a distance of {bits} bits"
            )),
        };
        for &(at, field, place) in &self.fields {
            let (from, to) = (address(at), address(place));
            let (mask, bits) = match field {
                Field::Distance64 => {
                    *self.regions.at(at)? = (to - from).to_le_bytes();
                    continue;
                }
                Field::Distance32 => (u32::MAX, signed(to - from, 32)?),
                Field::Branch => (0x03ff_ffff, signed((to - from) >> 2, 26)?),
                Field::Page => {
                    let pages = signed((to >> 12) - (from >> 12), 21)?;
                    (0x60ff_ffe0, (pages & 3) << 29 | (pages >> 2) << 5)
                }
                Field::Low(unit) if to % unit != 0 => bail!("a constant is not aligned"),
                Field::Low(unit) => (0x003f_fc00, ((to % 4096 / unit) as u32) << 10),
            };
            let word = self.regions.at(at)?;
            *word = (u32::from_le_bytes(*word) & !mask | bits).to_le_bytes();
        }
        Ok(())
    }
}
