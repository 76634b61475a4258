//! Lays a shared library out, and writes it. Each address is also a position in the file.

use indexmap::{IndexMap, IndexSet};
use object::write::StringId;
use object::write::elf::{self as out, SectionIndex, Writer};
use object::{Endianness, elf};
use opsmith_runtime::{Result, error};

use super::merge::{Function, Merged};
use super::regions::{ALIGNMENT, Region, Regions, Spot};
use super::relocate::{Pointer, Referent};
use crate::back::targets::{Architecture, Target};

const READ: u32 = elf::SHF_ALLOC;
const WRITE: u32 = READ | elf::SHF_WRITE;
const SECTIONS: [(Region, &str, u32); 7] = [
    (Region::Constants, ".rodata", READ),
    (Region::Frames, ".eh_frame", READ),
    (Region::Code, ".text", READ | elf::SHF_EXECINSTR),
    (Region::Local, ".tdata", WRITE | elf::SHF_TLS),
    (Region::Pointers, ".data.rel.ro", WRITE),
    (Region::Data, ".data", WRITE),
    (Region::Weights, ".lrodata", READ),
];
/// How an unwinder's index starts: version 1, a 32-bit distance to the tables, and no sorted list.
const FRAME_INDEX: [u8; 4] = [1, 0x1b, 0xff, 0xff];
const SEGMENTS: usize = 9;
/// The entries of the dynamic section that are always there.
const FIXED_TAGS: usize = 10;
const ENTRY_BYTES: usize = 24;

/// Where each table starts.
#[derive(Default)]
struct Tables {
    hash: usize,
    symbols: usize,
    names: usize,
    versions: usize,
    needs: usize,
    relocations: usize,
    frame_index: usize,
    dynamic: usize,
}

struct Library<'a, 'w> {
    out: Writer<'w>,
    merged: &'a mut Merged<'w>,
    architecture: Architecture,
    /// The files that the library needs, and the versions in each.
    needs: IndexMap<&'static str, IndexSet<&'static str>>,
    /// The name of each dynamic symbol: the imports, and then the exports.
    dynamic_names: Vec<(&'w str, StringId)>,
    function_names: Vec<StringId>,
    tables: Tables,
    starts: Regions<usize>,
    lengths: Regions<usize>,
    sections: Regions<SectionIndex>,
}

/// The library, up to where `appended` bytes of weights follow.
pub(super) fn library(merged: Merged<'_>, appended: usize, target: &Target) -> Result<Vec<u8>> {
    let (mut bytes, mut merged) = (Vec::new(), merged);
    // The exports are the symbol table's last, as ELF requires.
    (merged.functions).sort_by_key(|function| function.is_exported);
    let mut needs: IndexMap<_, IndexSet<_>> = IndexMap::new();
    for source in merged.imports.values() {
        needs.entry(source.file).or_default().extend(source.version);
    }
    let mut library = Library {
        out: Writer::new(Endianness::Little, true, &mut bytes),
        merged: &mut merged,
        architecture: target.architecture(),
        needs,
        dynamic_names: Vec::new(),
        function_names: Vec::new(),
        tables: Tables::default(),
        starts: Regions::default(),
        lengths: Regions::default(),
        sections: Regions::default(),
    };
    library.lengths[Region::Weights] = appended;
    let section_names = library.reserve_names();
    library.reserve_space();
    library.write_headers()?;
    library.write_loader_tables();
    library.write_regions()?;
    library.write_sections(section_names);
    Ok(bytes)
}

impl<'w> Library<'_, 'w> {
    fn address(&self, spot: Spot) -> i64 {
        self.starts[spot.region] as i64 + spot.offset
    }

    fn end(&self, region: Region) -> usize {
        self.starts[region] + self.lengths[region]
    }

    /// The largest page that a kernel for the architecture may use.
    fn page(&self) -> usize {
        match self.architecture {
            Architecture::X86_64 => 4 << 10,
            Architecture::AArch64 => 64 << 10,
        }
    }

    fn version_count(&self) -> usize {
        self.needs.values().map(IndexSet::len).sum()
    }

    /// What the loader calls before it unloads the library.
    fn finalizer(&self) -> Option<Spot> {
        let mut functions = self.merged.functions.iter();
        Some(functions.find(|it| it.name == "opsmith_unload")?.start)
    }

    fn tag_count(&self) -> usize {
        let optional = 3 * usize::from(self.version_count() > 0);
        self.needs.len() + FIXED_TAGS + optional + usize::from(self.finalizer().is_some())
    }

    /// Numbers the sections and the symbols. Gives the names of the relocations and the regions.
    fn reserve_names(&mut self) -> Vec<StringId> {
        let has_versions = self.version_count() > 0;
        let out = &mut self.out;
        out.reserve_hash_section_index();
        out.reserve_dynsym_section_index();
        out.reserve_dynstr_section_index();
        if has_versions {
            out.reserve_gnu_versym_section_index();
            out.reserve_gnu_verneed_section_index();
        }
        let mut names = vec![out.add_section_name(b".rela.dyn")];
        out.reserve_section_index();
        for (region, name, _) in SECTIONS {
            if region == Region::Data {
                out.reserve_dynamic_section_index();
            }
            names.push(out.add_section_name(name.as_bytes()));
            self.sections[region] = out.reserve_section_index();
        }
        out.reserve_symtab_section_index();
        out.reserve_strtab_section_index();
        out.reserve_shstrtab_section_index();

        for (file, versions) in &self.needs {
            for name in versions.iter().chain([file]) {
                out.add_dynamic_string(name.as_bytes());
            }
        }
        let exports = self.merged.functions.iter().filter(|it| it.is_exported);
        for &name in (self.merged.imports.keys()).chain(exports.map(|it| &it.name)) {
            out.reserve_dynamic_symbol_index();
            (self.dynamic_names).push((name, out.add_dynamic_string(name.as_bytes())));
        }
        for function in &self.merged.functions {
            out.reserve_symbol_index(None);
            (self.function_names).push(out.add_string(function.name.as_bytes()));
        }
        names
    }

    fn reserve_space(&mut self) {
        let (page, versions, tags) = (self.page(), self.version_count(), self.tag_count());
        let (out, tables, contents) = (&mut self.out, &mut self.tables, &self.merged.contents);
        out.reserve_file_header();
        out.reserve_program_headers(SEGMENTS as u32);
        let symbols = out.dynamic_symbol_count();
        tables.hash = out.reserve_hash(symbols, symbols);
        tables.symbols = out.reserve_dynsym();
        tables.names = out.reserve_dynstr();
        if versions > 0 {
            tables.versions = out.reserve_gnu_versym();
            tables.needs = out.reserve_gnu_verneed(self.needs.len(), versions);
        }
        tables.relocations = out.reserve_relocations(contents.pointers.len(), true);
        tables.frame_index = out.reserve(8, 4);
        for &(region, ..) in &SECTIONS[..Region::Weights as usize] {
            if region == Region::Data {
                tables.dynamic = out.reserve_dynamic(tags);
            }
            let alignment = match region {
                Region::Code | Region::Local | Region::Data => page,
                _ => ALIGNMENT,
            };
            self.lengths[region] = contents.regions[region].len();
            self.starts[region] = out.reserve(self.lengths[region], alignment);
        }
        out.reserve_symtab();
        out.reserve_strtab();
        out.reserve_shstrtab();
        out.reserve_section_headers();
        let is_last = self.lengths[Region::Weights] == 0;
        self.starts[Region::Weights] = out.reserve(0, if is_last { 1 } else { page });
    }

    fn write_headers(&mut self) -> Result<()> {
        let header = out::FileHeader {
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            e_type: elf::ET_DYN,
            e_machine: match self.architecture {
                Architecture::X86_64 => elf::EM_X86_64,
                Architecture::AArch64 => elf::EM_AARCH64,
            },
            e_entry: 0,
            e_flags: 0,
        };
        (self.out.write_file_header(&header)).map_err(|cause| error!("{cause}"))?;
        let (page, tables, starts) = (self.page(), &self.tables, &self.starts);
        let (read, write) = (elf::PF_R, elf::PF_R | elf::PF_W);
        let span = |first, last| starts[first]..self.end(last);
        let (weights, local) = (Region::Weights, Region::Local);
        let dynamic = tables.dynamic..tables.dynamic + 16 * self.tag_count();
        let code = span(Region::Code, Region::Code);
        let frame_index = tables.frame_index..tables.frame_index + 8;
        let segments: [_; SEGMENTS] = [
            (elf::PT_LOAD, read, 0..self.end(Region::Frames), page),
            (elf::PT_LOAD, read | elf::PF_X, code, page),
            (elf::PT_LOAD, write, span(local, Region::Data), page),
            (elf::PT_LOAD, read, span(weights, weights), page),
            (elf::PT_DYNAMIC, write, dynamic, 8),
            (elf::PT_TLS, read, span(local, local), ALIGNMENT),
            (elf::PT_GNU_EH_FRAME, read, frame_index, 4),
            (elf::PT_GNU_STACK, write, 0..0, 16),
            (
                elf::PT_GNU_RELRO,
                read,
                starts[local]..starts[Region::Data],
                1,
            ),
        ];
        self.out.write_align_program_headers();
        for (p_type, p_flags, range, alignment) in segments {
            let (start, length) = (range.start as u64, range.len() as u64);
            self.out.write_program_header(&out::ProgramHeader {
                p_type: match p_type {
                    elf::PT_LOAD if range.is_empty() => elf::PT_NULL,
                    _ => p_type,
                },
                p_flags,
                p_offset: start,
                p_vaddr: start,
                p_paddr: start,
                p_filesz: length,
                p_memsz: length,
                p_align: alignment as u64,
            });
        }
        Ok(())
    }

    /// An import if there is no `function`.
    fn symbol(&self, name: StringId, function: Option<&Function<'_>>) -> out::Sym {
        let binding = match function.is_none_or(|it| it.is_exported) {
            true => elf::STB_GLOBAL,
            false => elf::STB_LOCAL,
        };
        out::Sym {
            name: Some(name),
            section: function.map(|it| self.sections[it.start.region]),
            st_info: binding << 4 | elf::STT_FUNC,
            st_other: elf::STV_DEFAULT,
            st_shndx: elf::SHN_UNDEF,
            st_value: function.map_or(0, |it| self.address(it.start) as u64),
            st_size: function.map_or(0, |it| it.bytes),
        }
    }

    fn write_loader_tables(&mut self) {
        let (count, names) = (self.out.dynamic_symbol_count(), &self.dynamic_names);
        let hash = |symbol: u32| {
            let (name, _) = names[symbol.checked_sub(1)? as usize];
            Some(elf::hash(name.as_bytes()))
        };
        self.out.write_hash(count, count, hash);
        self.out.write_null_dynamic_symbol();
        let exports = self.merged.functions.iter().filter(|it| it.is_exported);
        let functions = (self.merged.imports.keys().map(|_| None)).chain(exports.map(Some));
        for (&(_, name), function) in self.dynamic_names.iter().zip(functions) {
            let symbol = self.symbol(name, function);
            self.out.write_dynamic_symbol(&symbol);
        }
        self.out.write_dynstr();
        if self.version_count() > 0 {
            self.write_versions();
        }
        self.out.write_align_relocation();
        let [relative, absolute] = match self.architecture {
            Architecture::X86_64 => [elf::R_X86_64_RELATIVE, elf::R_X86_64_64],
            Architecture::AArch64 => [elf::R_AARCH64_RELATIVE, elf::R_AARCH64_ABS64],
        };
        for &(at, pointer) in &self.merged.contents.pointers {
            let (r_type, r_sym, r_addend) = match pointer {
                Pointer::Address(Referent::Own(spot)) => (relative, 0, self.address(spot)),
                Pointer::Address(Referent::Import(position)) => (absolute, position as u32 + 1, 0),
                Pointer::Module(_) => (elf::R_X86_64_DTPMOD64, 0, 0),
                Pointer::Descriptor(offset) => (elf::R_AARCH64_TLSDESC, 0, offset),
            };
            let relocation = out::Rel {
                r_offset: self.address(at) as u64,
                r_sym,
                r_type,
                r_addend,
            };
            self.out.write_relocation(true, &relocation);
        }
    }

    fn write_versions(&mut self) {
        let pairs = (self.needs.iter())
            .flat_map(|(&file, versions)| versions.iter().map(move |&it| (file, Some(it))));
        // The numbers 0 and 1 stand for no version.
        let numbers: IndexMap<_, u16> = pairs.zip(2..).collect();
        self.out.write_null_gnu_versym();
        for position in 0..self.dynamic_names.len() {
            let import = self.merged.imports.get_index(position);
            let number = import.map(|(_, source)| numbers[&(source.file, source.version)]);
            (self.out).write_gnu_versym(number.unwrap_or(elf::VER_NDX_GLOBAL));
        }
        self.out.write_align_gnu_verneed();
        for (&file, versions) in &self.needs {
            self.out.write_gnu_verneed(&out::Verneed {
                version: elf::VER_NEED_CURRENT,
                aux_count: versions.len() as u16,
                file: self.out.get_dynamic_string(file.as_bytes()),
            });
            for &version in versions {
                self.out.write_gnu_vernaux(&out::Vernaux {
                    flags: 0,
                    index: numbers[&(file, Some(version))],
                    name: self.out.get_dynamic_string(version.as_bytes()),
                });
            }
        }
    }

    fn write_regions(&mut self) -> Result<()> {
        let starts = &self.starts;
        (self.merged.contents).apply(|spot| starts[spot.region] as i64 + spot.offset)?;
        let distance = starts[Region::Frames] - self.tables.frame_index - FRAME_INDEX.len();
        self.out.pad_until(self.tables.frame_index);
        (self.out).write([FRAME_INDEX, (distance as u32).to_le_bytes()].as_flattened());
        for &(region, ..) in &SECTIONS[..Region::Weights as usize] {
            if region == Region::Data {
                self.write_dynamic();
            }
            self.out.pad_until(self.starts[region]);
            self.out.write(&self.merged.contents.regions[region]);
        }
        Ok(())
    }

    fn write_dynamic(&mut self) {
        self.out.write_align_dynamic();
        for file in self.needs.keys() {
            let name = self.out.get_dynamic_string(file.as_bytes());
            self.out.write_dynamic_string(elf::DT_NEEDED, name);
        }
        let (tables, relocations) = (&self.tables, self.merged.contents.pointers.len());
        let versions = [
            (elf::DT_VERSYM, tables.versions),
            (elf::DT_VERNEED, tables.needs),
            (elf::DT_VERNEEDNUM, self.needs.len()),
        ];
        let fixed: [_; FIXED_TAGS] = [
            (elf::DT_HASH, tables.hash),
            (elf::DT_SYMTAB, tables.symbols),
            (elf::DT_SYMENT, ENTRY_BYTES),
            (elf::DT_STRTAB, tables.names),
            (elf::DT_STRSZ, self.out.dynstr_len()),
            (elf::DT_RELA, tables.relocations),
            (elf::DT_RELASZ, ENTRY_BYTES * relocations),
            (elf::DT_RELAENT, ENTRY_BYTES),
            (elf::DT_FLAGS, elf::DF_BIND_NOW as usize),
            (elf::DT_NULL, 0),
        ];
        let versions = (self.version_count() > 0).then_some(versions);
        let finalizer = (self.finalizer()).map(|it| (elf::DT_FINI, self.address(it) as usize));
        for (tag, value) in versions.into_iter().flatten().chain(finalizer).chain(fixed) {
            self.out.write_dynamic(tag, value as u64);
        }
    }

    /// What the loader ignores, and debuggers, profilers and `strip` read.
    fn write_sections(&mut self, names: Vec<StringId>) {
        self.out.write_null_symbol();
        for (function, &name) in self.merged.functions.iter().zip(&self.function_names) {
            let symbol = self.symbol(name, Some(function));
            self.out.write_symbol(&symbol);
        }
        let has_versions = self.version_count() > 0;
        let (out, tables) = (&mut self.out, &self.tables);
        out.write_strtab();
        out.write_shstrtab();
        out.write_null_section_header();
        out.write_hash_section_header(tables.hash as u64);
        out.write_dynsym_section_header(tables.symbols as u64, 1);
        out.write_dynstr_section_header(tables.names as u64);
        if has_versions {
            out.write_gnu_versym_section_header(tables.versions as u64);
            out.write_gnu_verneed_section_header(tables.needs as u64);
        }
        let header = |name, flags: u32, start: usize, length: usize| out::SectionHeader {
            name: Some(name),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: flags.into(),
            sh_addr: start as u64,
            sh_offset: start as u64,
            sh_size: length as u64,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: if length == 0 { 1 } else { 8 },
            sh_entsize: 0,
        };
        let length = ENTRY_BYTES * self.merged.contents.pointers.len();
        let relocations = out::SectionHeader {
            sh_type: elf::SHT_RELA,
            sh_link: out.dynsym_index().0,
            sh_entsize: ENTRY_BYTES as u64,
            ..header(names[0], READ, tables.relocations, length)
        };
        out.write_section_header(&relocations);
        for ((region, _, flags), &name) in SECTIONS.into_iter().zip(&names[1..]) {
            if region == Region::Data {
                out.write_dynamic_section_header(tables.dynamic as u64);
            }
            let (start, length) = (self.starts[region], self.lengths[region]);
            let flags = match region {
                Region::Weights if length == 0 => 0,
                _ => flags,
            };
            out.write_section_header(&header(name, flags, start, length));
        }
        let locals = self.merged.functions.partition_point(|it| !it.is_exported);
        out.write_symtab_section_header(1 + locals as u32);
        out.write_strtab_section_header();
        out.write_shstrtab_section_header();
        out.pad_until(self.starts[Region::Weights]);
    }
}
