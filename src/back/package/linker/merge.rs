//! Gathers the sections of objects into regions, and finds what each symbol stands for.

use indexmap::IndexMap;
use object::read::elf::{ElfFile64, ElfSection64, ElfSymbol64, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionIndex, elf};
use object::{RelocationFlags, RelocationTarget};
use opsmith_runtime::abi::WeightBlock;
use opsmith_runtime::{Error, Result, bail, error};
use rustc_hash::FxHashMap;

use super::imports::{self, Source};
use super::regions::{ALIGNMENT, Region, Regions, Spot};
use super::relocate::{Referent, Relocator};
use crate::back::targets::Target;

pub(super) struct Function<'a> {
    pub name: &'a str,
    pub start: Spot,
    pub bytes: u64,
    pub is_exported: bool,
}

/// All of a library but its addresses.
pub(super) struct Merged<'a> {
    pub contents: Relocator,
    pub functions: Vec<Function<'a>>,
    pub imports: IndexMap<&'a str, Source>,
}

type File<'a> = ElfFile64<'a, LittleEndian>;
type Symbol<'a, 'f> = ElfSymbol64<'a, 'f, LittleEndian>;
/// Where each of an object's sections went.
type Starts = FxHashMap<SectionIndex, Spot>;

fn unreadable(cause: object::Error) -> Error {
    error!("{cause}")
}

/// `None` for a section that is not loaded.
fn region_of(section: &ElfSection64<'_, '_, LittleEndian>) -> Result<Option<Region>> {
    let (header, name) = (section.elf_section_header(), section.name());
    let (kind, name) = (header.sh_type(LittleEndian), name.map_err(unreadable)?);
    let has = |flag: u32| header.sh_flags(LittleEndian) & u64::from(flag) != 0;
    Ok(Some(match () {
        () if !has(elf::SHF_ALLOC) || kind == elf::SHT_NOTE => return Ok(None),
        () if name == ".eh_frame" => Region::Frames,
        () if ![elf::SHT_PROGBITS, elf::SHT_NOBITS].contains(&kind)
            || section.align() > ALIGNMENT as u64 =>
        {
            bail!("the section `{name}` is of an unknown kind")
        }
        () if has(elf::SHF_TLS) => Region::Local,
        () if has(elf::SHF_EXECINSTR) => Region::Code,
        () if name.starts_with(".data.rel.ro") => Region::Pointers,
        () if has(elf::SHF_WRITE) => Region::Data,
        () => Region::Constants,
    }))
}

fn place_sections(file: &File<'_>, regions: &mut Regions<Vec<u8>>) -> Result<Starts> {
    let mut starts = Starts::default();
    for section in file.sections() {
        let Some(region) = region_of(&section)? else {
            continue;
        };
        // A gap among the unwinding tables would end them.
        let alignment = match region {
            Region::Frames => 1,
            _ => section.align().max(1) as usize,
        };
        let start = regions.append(region, section.data().map_err(unreadable)?, alignment);
        regions[region].resize(start.offset as usize + section.size() as usize, 0);
        starts.insert(section.index(), start);
    }
    Ok(starts)
}

fn definition(symbol: &Symbol<'_, '_>, starts: &Starts) -> Option<Spot> {
    let start = starts.get(&symbol.section_index()?)?;
    Some(start.plus(symbol.address() as i64))
}

/// Of two definitions of a name, the first counts.
pub(super) fn merge<'a>(objects: &[&'a [u8]], target: &Target) -> Result<Merged<'a>> {
    let (mut regions, mut files, mut functions) = (Regions::default(), Vec::new(), Vec::new());
    let (region, offset) = (Region::Weights, 0);
    let mut globals = FxHashMap::from_iter([(WeightBlock::SYMBOL, Spot { region, offset })]);
    for object in objects {
        let file = File::parse(object).map_err(unreadable)?;
        let starts = place_sections(&file, &mut regions)?;
        for symbol in file.symbols() {
            let Some(start) = definition(&symbol, &starts) else {
                continue;
            };
            let (name, raw) = (symbol.name().map_err(unreadable)?, symbol.elf_symbol());
            if symbol.is_global() {
                globals.entry(name).or_insert(start);
            }
            if raw.st_type() == elf::STT_FUNC {
                functions.push(Function {
                    name,
                    start,
                    bytes: symbol.size(),
                    is_exported: symbol.is_global() && raw.st_visibility() == elf::STV_DEFAULT,
                });
            }
        }
        files.push((file, starts));
    }
    regions.append(Region::Frames, &[0; 4], 1);

    let (mut contents, mut imports) = (Relocator::new(regions, target), IndexMap::new());
    for (file, starts) in &files {
        let mut referent = |symbol: Symbol<'a, '_>| {
            let name = symbol.name().map_err(unreadable)?;
            if let Some(spot) = definition(&symbol, starts).or_else(|| globals.get(name).copied()) {
                return Ok(Referent::Own(spot));
            }
            let source = imports::find(name, target).ok_or_else(|| {
                error!(Unsupported; "the code calls `{name}`, which is not in the C library")
                    .note("name a C compiler in OPSMITH_LINKER, to link with its own libraries")
            })?;
            Ok::<_, Error>(Referent::Import(imports.insert_full(name, source).0))
        };
        for section in file.sections() {
            let Some(start) = starts.get(&section.index()) else {
                continue;
            };
            for (offset, relocation) in section.relocations() {
                let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) =
                    (relocation.target(), relocation.flags())
                else {
                    bail!("a relocation has no symbol");
                };
                let referent = referent(file.symbol_by_index(symbol).map_err(unreadable)?)?;
                let at = start.plus(offset as i64);
                contents.add(at, r_type, referent, relocation.addend())?;
            }
        }
    }
    Ok(Merged {
        contents,
        functions,
        imports,
    })
}
