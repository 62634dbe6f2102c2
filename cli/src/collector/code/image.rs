//! What is kept of an ELF file: its functions, and its table for unwinding.
//!
//! The file is read and not mapped, since its owner could shorten it under a mapping.

use std::cell::Cell;
use std::io::{Cursor, Read, Seek};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{ElfFile, FileHeader, Sym};
use object::{
    FileKind, LittleEndian, Object, ObjectSection, ObjectSegment, ReadCache, ReadRef, SectionIndex,
};

use super::demangle;
use super::frame_table::FrameTable;
use super::locate::CodeFile;
use crate::snapshot::Text;

/// A debug file without a build id is known by its checksum, which takes reading all of it.
const LONGEST_CHECKSUM: u64 = 1 << 30;
const MOST_SEGMENTS: usize = 64;

/// The bytes that all images may still take.
#[derive(Clone)]
pub struct Room(Arc<AtomicU64>);

impl Room {
    pub fn new(bytes: u64) -> Self {
        Self(Arc::new(AtomicU64::new(bytes)))
    }
}

/// A part of the room, given back when it is dropped.
struct Claim {
    room: Room,
    bytes: Cell<u64>,
    was_refused: Cell<bool>,
}

impl Claim {
    fn grow(&self, bytes: u64) -> Result<(), ()> {
        let take = |left: u64| left.checked_sub(bytes);
        let taken = self.room.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take);
        taken.map_err(|_| self.was_refused.set(true))?;
        self.bytes.set(self.bytes.get() + bytes);
        Ok(())
    }

    fn shrink_to(&self, bytes: u64) {
        let spare = self.bytes.get().saturating_sub(bytes);
        self.bytes.set(self.bytes.get() - spare);
        self.room.0.fetch_add(spare, Ordering::Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

/// Reads no more than there is room for, whatever sizes the file claims.
#[derive(Clone, Copy)]
struct Metered<'a, R>(R, &'a Claim);

impl<'a, R: ReadRef<'a>> ReadRef<'a> for Metered<'a, R> {
    fn len(self) -> Result<u64, ()> {
        self.0.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        // The cache holds what is read, and the image its own copy.
        self.1.grow(size.saturating_mul(2))?;
        self.0.read_bytes_at(offset, size)
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        let bytes = self.0.read_bytes_at_until(range, delimiter)?;
        self.1.grow(bytes.len() as u64 + 64).map(|()| bytes)
    }
}

struct Symbol {
    start: u64,
    size: u32,
    name: u32,
}

#[derive(Default)]
struct SymbolTable {
    /// In order of address.
    symbols: Vec<Symbol>,
    names: Box<[u8]>,
}

pub struct Image {
    /// Each loaded part of the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    table: SymbolTable,
    pub frames: Option<FrameTable>,
    claim: Claim,
}

/// Why a file's functions have no names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unread {
    NotFound,
    NoRoom,
    NotElf,
}

impl Image {
    pub fn of(file: &CodeFile, room: Room) -> Result<Self, Unread> {
        Self::read(file.open().ok_or(Unread::NotFound)?, file, room)
    }

    /// Every 64-bit process has the same one as ours.
    pub fn of_vdso(room: Room) -> Result<Self, Unread> {
        // SAFETY: getauxval only reads. The vDSO is mapped whole and for good, and is an ELF file
        // that ends with its section headers.
        let bytes = unsafe {
            let start = libc::getauxval(libc::AT_SYSINFO_EHDR) as *const libc::Elf64_Ehdr;
            let header = start.as_ref().ok_or(Unread::NotFound)?;
            let headers = usize::from(header.e_shnum) * usize::from(header.e_shentsize);
            std::slice::from_raw_parts(start.cast::<u8>(), header.e_shoff as usize + headers)
        };
        Self::read(Cursor::new(bytes), &CodeFile::default(), room)
    }

    fn read(source: impl Read + Seek, file: &CodeFile, room: Room) -> Result<Self, Unread> {
        let claim = Claim { room, bytes: Cell::new(0), was_refused: Cell::new(false) };
        let cache = ReadCache::new(source);
        let data = Metered(&cache, &claim);
        let parts = match FileKind::parse(data) {
            Ok(FileKind::Elf64) => parts_of::<FileHeader64<LittleEndian>, _>(data, file),
            Ok(FileKind::Elf32) => parts_of::<FileHeader32<LittleEndian>, _>(data, file),
            _ => None,
        };
        let why_not = if claim.was_refused.get() { Unread::NoRoom } else { Unread::NotElf };
        let (segments, table, frames) = parts.ok_or(why_not)?;
        let image = Self { segments, table, frames, claim };
        let symbols = size_of_val(&image.table.symbols[..]) + image.table.names.len();
        image
            .claim
            .shrink_to((symbols + image.frames.as_ref().map_or(0, FrameTable::bytes)) as u64);
        Ok(image)
    }

    /// The address that the file's own tables give to an offset in it.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, address) = self.segments.iter().find(|(part, _)| part.contains(&offset))?;
        address.checked_add(offset - part.start)
    }

    pub fn lowest_address(&self) -> u64 {
        self.segments.iter().map(|segment| segment.1).min().unwrap_or(0)
    }

    /// The offset at which the function around this one begins, if the unwinding table tells.
    pub fn start_of_function(&self, offset: u64) -> Option<u64> {
        let address = self.address_of(offset)?;
        offset.checked_sub(address - self.frames.as_ref()?.start_of_function(address)?)
    }

    /// Only a symbol that covers the offset: the nearest one before it may be another function's.
    pub fn name_at(&self, offset: u64) -> Option<Text> {
        let (address, SymbolTable { symbols, names }) = (self.address_of(offset)?, &self.table);
        let symbol = symbols[..symbols.partition_point(|symbol| symbol.start <= address)].last()?;
        let into = address - symbol.start;
        // Assembly often gives no size.
        let covers = match symbol.size {
            0 => self.start_of_function(offset) == offset.checked_sub(into),
            size => into < size.into(),
        };
        let name = names.get(symbol.name as usize..)?.split(|&byte| byte == 0).next()?;
        (covers && !name.is_empty()).then(|| demangle::readable(name))
    }
}

type Parts = (Vec<(Range<u64>, u64)>, SymbolTable, Option<FrameTable>);

fn parts_of<'a, Header: FileHeader, R: ReadRef<'a>>(
    data: Metered<'a, R>,
    file: &CodeFile,
) -> Option<Parts> {
    let elf = ElfFile::<Header, _>::parse(data).ok()?;
    let segments = elf.segments().take(MOST_SEGMENTS).map(|segment| {
        let (offset, size) = segment.file_range();
        (offset..offset.saturating_add(size), segment.address())
    });
    let table = symbols_of(&elf, false)
        .or_else(|| symbols_kept_apart(&elf, file, data.1))
        .or_else(|| symbols_of(&elf, true));
    let section = elf.section_by_name(".eh_frame").filter(|_| elf.is_64());
    let frames = section.and_then(|it| FrameTable::parse(it.data().ok()?, it.address()));
    Some((segments.collect(), table.unwrap_or_default(), frames))
}

fn symbols_kept_apart<'a, Header: FileHeader, R: ReadRef<'a>>(
    elf: &ElfFile<'a, Header, R>,
    file: &CodeFile,
    claim: &Claim,
) -> Option<SymbolTable> {
    let (build_id, link) = (elf.build_id().ok().flatten(), elf.gnu_debuglink().ok().flatten());
    file.debug_files(build_id, link.map(|link| link.0)).find_map(|candidate| {
        let cache = ReadCache::new(&candidate);
        let debug = ElfFile::<Header, _>::parse(Metered(&cache, claim)).ok()?;
        // One that is left from another build would give wrong names.
        let belongs = match build_id {
            Some(id) => debug.build_id() == Ok(Some(id)),
            None => checksum(&candidate) == Some(link?.1),
        };
        belongs.then(|| symbols_of(&debug, false))?
    })
}

fn checksum(mut file: &std::fs::File) -> Option<u32> {
    file.rewind().ok()?;
    let mut reader = flate2::CrcReader::new(file.take(LONGEST_CHECKSUM));
    std::io::copy(&mut reader, &mut std::io::sink()).ok()?;
    Some(reader.crc().sum())
}

fn symbols_of<'a, Header: FileHeader, R: ReadRef<'a>>(
    elf: &ElfFile<'a, Header, R>,
    dynamic: bool,
) -> Option<SymbolTable> {
    let table = if dynamic { elf.elf_dynamic_symbol_table() } else { elf.elf_symbol_table() };
    let strings = Some(table.string_section()).filter(|&index| index != SectionIndex(0))?;
    let names = elf.section_by_index(strings).ok()?.data().ok()?;
    let endian = elf.endian();
    let functions = table.iter().filter(|symbol| {
        matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
            && !symbol.is_undefined(endian)
    });
    let mut symbols = Vec::from_iter(functions.map(|symbol| Symbol {
        start: symbol.st_value(endian).into(),
        size: u32::try_from(symbol.st_size(endian).into()).unwrap_or(0),
        name: symbol.st_name(endian),
    }));
    // Of a function's names, the one that programs call has the fewest underscores and letters.
    let obscurity = |symbol: &Symbol| {
        let name = names.get(symbol.name as usize..).unwrap_or_default().iter().take(64);
        let name = name.take_while(|&&byte| byte != 0 && byte != b'@');
        (symbol.size == 0, name.clone().take_while(|&&byte| byte == b'_').count(), name.count())
    };
    symbols.sort_by(|a, b| a.start.cmp(&b.start).then_with(|| obscurity(a).cmp(&obscurity(b))));
    symbols.dedup_by_key(|symbol| symbol.start);
    symbols.shrink_to_fit();
    (!symbols.is_empty()).then(|| SymbolTable { symbols, names: names.into() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn vdso_copy() -> Vec<u8> {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let line = maps.lines().find(|line| line.ends_with("[vdso]")).unwrap();
        let mut ends = line.split([' ', '-']).map(|end| usize::from_str_radix(end, 16).unwrap());
        let (start, end) = (ends.next().unwrap(), ends.next().unwrap());
        // SAFETY: the kernel says that this is mapped.
        unsafe { std::slice::from_raw_parts(start as *const u8, end - start) }.to_vec()
    }

    fn names_in(image: &Image) -> Vec<Text> {
        (0..1 << 13).step_by(4).filter_map(|offset| image.name_at(offset)).collect()
    }

    #[test]
    fn room_is_taken_refused_and_given_back() {
        let room = Room::new(1 << 20);
        let image = Image::of_vdso(room.clone()).ok().unwrap();
        assert!(names_in(&image).iter().any(|name| name.ends_with("clock_gettime")));
        assert!(room.0.load(Ordering::Relaxed) < 1 << 20);
        drop(image);
        assert_eq!(room.0.load(Ordering::Relaxed), 1 << 20);
        assert_eq!(Image::of_vdso(Room::new(500)).err(), Some(Unread::NoRoom));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_corrupt_file_is_read_or_refused(
            damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..200)
        ) {
            let (mut bytes, room) = (vdso_copy(), Room::new(1 << 20));
            damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            let image = Image::read(Cursor::new(bytes), &CodeFile::default(), room.clone());
            drop(image.map(|image| names_in(&image)));
            prop_assert_eq!(room.0.load(Ordering::Relaxed), 1 << 20);
        }
    }
}
