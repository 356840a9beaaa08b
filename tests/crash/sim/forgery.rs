//! Files that are wrong in any way but pass their checksums, so that the parsers meet them.
//!
//! This knows the format by itself, and shares no code with the store.

use std::ops::Range;
use std::path::Path;

use chunkwell::{Durability, Result, Store, Table, Verify};
use xxhash_rust::xxh3::xxh3_64;

use super::{Dice, PAGE, SAMPLE};

const SEGMENT: usize = 32 << 10;
const POINTER: usize = 32;

/// Walks a file from its roots, and makes each checksum fit what it covers.
struct Sealer<'a> {
    image: &'a mut [u8],
    /// The stretches met that give the file its structure.
    fields: Vec<Range<usize>>,
    pointers: Vec<usize>,
    /// Bounds the walk, since a forged file may have cycles.
    visits_left: u32,
}

impl Sealer<'_> {
    fn number<const N: usize>(&self, at: usize) -> Option<usize> {
        let bytes: &[u8; N] = self.image.get(at..)?.first_chunk()?;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn seal(&mut self, covered: Range<usize>, at: usize) -> Option<()> {
        let sum = xxh3_64(self.image.get(covered)?).to_le_bytes();
        self.image.get_mut(at..at + 8)?.copy_from_slice(&sum);
        Some(())
    }

    fn file(&mut self) {
        self.seal(0..56, 56);
        for root in (1..=4).map(|slot| slot * PAGE) {
            self.tree(root + 64, false);
            self.tree(root + 96, true);
            self.space_log(root + 128);
            self.seal(root + 8..root + 256, root);
            self.fields.push(root + 24..root + 184);
        }
    }

    /// Where the pointer at `at` leads.
    fn follow(&mut self, at: usize) -> Option<usize> {
        self.visits_left = self.visits_left.checked_sub(1)?;
        self.image.get(at..at + POINTER)?;
        self.fields.push(at..at + POINTER);
        self.pointers.push(at);
        self.number::<8>(at).filter(|target| (PAGE..self.image.len()).contains(target))
    }

    fn tree(&mut self, pointer: usize, is_catalog: bool) -> Option<()> {
        let node = self.follow(pointer)?;
        let count = self.number::<2>(node + 2)?.min(PAGE / 10);
        self.fields.extend([node..node + 8, node..node + 8, node + 8..node + 65 + 6 * count]);
        for index in 0..count {
            let Some(cell) = self.number::<2>(node + 64 + 4 * count + 2 * index) else { break };
            self.cell(node + cell, self.image[node] == 0, is_catalog, index < 3);
        }
        self.seal(node..node + PAGE, pointer + 16)
    }

    fn cell(&mut self, cell: usize, in_leaf: bool, is_catalog: bool, note: bool) -> Option<()> {
        let (payload, flags) = (cell + 4 + self.number::<2>(cell)?, self.number::<2>(cell + 2)?);
        self.fields.extend(note.then_some(cell..cell + 6));
        if !in_leaf {
            self.tree(payload, is_catalog)
        } else if flags & 0x1000 != 0 {
            self.blob(payload)
        } else if is_catalog {
            self.fields.push(cell..payload + flags % PAGE);
            self.tree(payload, false)
        } else {
            None
        }
    }

    fn blob(&mut self, pointer: usize) -> Option<()> {
        let start = self.follow(pointer)?;
        let end = start + self.number::<8>(pointer + 24).filter(|&len| len < self.image.len())?;
        if end - start <= SEGMENT {
            return self.seal(start..end, pointer + 16);
        }
        let mut sum_at = end;
        for segment in (start..end).step_by(SEGMENT) {
            self.seal(segment..end.min(segment + SEGMENT), sum_at)?;
            sum_at += 8;
        }
        self.seal(end..sum_at, pointer + 16)
    }

    fn space_log(&mut self, pointer: usize) -> Option<()> {
        let segment = self.follow(pointer)?;
        let changes = segment..segment + 1 + self.number::<2>(pointer + 24)?;
        self.fields.extend(std::iter::repeat_n(changes, 4));
        self.space_log(segment);
        self.blob(pointer)
    }
}

fn seal(image: &mut [u8]) -> Sealer<'_> {
    let mut sealer = Sealer { image, fields: Vec::new(), pointers: Vec::new(), visits_left: 400 };
    sealer.file();
    sealer
}

/// Repairs every checksum that the roots lead to.
pub(crate) fn reseal(image: &mut [u8]) {
    seal(image);
}

/// The sample with a few changes to its structure, and mostly with checksums to match.
pub(crate) fn forge(dice: &mut Dice) -> Vec<u8> {
    let mut image = if dice.one_in(4) { &SAMPLE.history[3] } else { &SAMPLE.image }.clone();
    let Sealer { fields, pointers, .. } = seal(&mut image);
    let (len, is_sealed) = (image.len(), !dice.one_in(8));
    for _ in 0..=dice.below(4) {
        let field = &fields[dice.below(fields.len())];
        let at = (field.start + dice.below(field.len())).min(len - POINTER);
        let pointer = dice.pick(&pointers);
        match dice.below(6) {
            0 => image[at] = dice.below(256) as u8,
            1 => image[at] = image[at].wrapping_add(dice.pick(&[1, 255, 16, 128])),
            2 => {
                let number = dice.pick(&[0, 1, 4090, 4095, 4096, u16::MAX]);
                image[at & !1..][..2].copy_from_slice(&number.to_le_bytes());
            }
            3 => {
                let page = (dice.below(len / PAGE + 2) * PAGE) as u64;
                let word =
                    dice.pick(&[0, 1, page, page, 1 << 43, 1 << 56, u64::MAX - 63, u64::MAX]);
                image[pointer + 8 * dice.below(4)..][..8].copy_from_slice(&word.to_le_bytes());
            }
            4 => image.copy_within(pointer..pointer + POINTER, dice.pick(&pointers)),
            _ => image[at..][..4].fill_with(|| dice.below(256) as u8),
        }
    }
    if dice.one_in(2) {
        image.copy_within(PAGE..2 * PAGE, 2 * PAGE);
    }
    if is_sealed {
        reseal(&mut image);
    }
    if dice.one_in(16) {
        image.truncate(dice.below(len));
    }
    image
}

/// Does all that can be done with a file. Anything may fail, but nothing may panic or hang.
///
/// Returns whether the file opened and its check found damage.
pub(crate) fn exercise(dir: &Path, image: &[u8], dice: &mut Dice) -> bool {
    let (path, copy) = (dir.join("forged.cw"), dir.join("copy.cw"));
    std::fs::write(&path, image).unwrap();
    let options =
        Store::options().verify(dice.pick(&[Verify::Once, Verify::Always, Verify::Never]));
    let opened = options.open(&path).or_else(|_| options.allow_truncated(true).open(&path));
    let Ok(store) = opened else { return false };
    let is_damaged = store.check().is_err();
    let _ = (store.stats(), read_everything(&store));
    if dice.one_in(4) && store.salvage_to(&copy).is_ok() {
        Store::open(&copy).unwrap().check().expect("a salvaged copy is sound");
        std::fs::remove_file(&copy).unwrap();
    }
    for _ in 0..3 {
        let _ = write_something(&store, dice);
    }
    let _ = (store.check(), store.close());
    is_damaged
}

fn read_everything(store: &Store) -> Result<()> {
    let snapshot = store.read()?;
    read_table(snapshot.as_table());
    for name in snapshot.table_names()? {
        let _ = snapshot.table(&name).map(read_table);
    }
    for name in snapshot.array_names()? {
        let array = snapshot.array(&name)?;
        let bytes =
            array.element_count().saturating_mul(array.dtype().item_size().unwrap_or(0) as u64);
        if bytes < 1 << 20 {
            let _ = array.read_raw(..);
        }
    }
    Ok(())
}

fn read_table(table: Table<'_>) {
    let mut keys: Vec<&[u8]> = table.keys().map_while(Result::ok).step_by(5).collect();
    keys.extend([&b""[..], b"two segments", b"\xff"]);
    let ranks = [0, 1, table.len() / 2, table.len().wrapping_sub(1), table.len()];
    let _ = (table.get_many(&keys), table.nth_many(&ranks), table.prefetch(&keys));
    let _ = (table.iter().count(), table.iter().rev().count(), table.prefix("k").count());
    let (mut cursor, mut copy) = (table.cursor(), Vec::new());
    for key in keys {
        let _ = (table.get(key), table.rank(key), table.get_part(key, 32_000..33_000));
        let _ = (table.get_into(key, &mut copy), cursor.seek(key), cursor.prev(), cursor.next());
    }
    for rank in ranks {
        let _ = table.nth(rank);
    }
}

fn write_something(store: &Store, dice: &mut Dice) -> Result<()> {
    let mut txn = store.write()?;
    for _ in 0..=dice.below(6) {
        let [from, to] = [(); 2].map(|()| format!("{:k>1000}", dice.below(30)));
        let name = dice.pick(&["images", "labels"]);
        let value = vec![7; dice.pick(&[0, 900, 5000])];
        match dice.below(12) {
            0 => txn.clear_all()?,
            1 => drop(txn.drop_table(name)?),
            2 | 3 => drop(txn.delete_range(from..to)?),
            4 | 5 => drop(txn.delete(from)?),
            6..9 => txn.create_table(name)?.put(format!("{:03}", dice.below(50)), value)?,
            _ => txn.put(from, value)?,
        }
    }
    read_table(txn.as_table());
    txn.commit_with(dice.pick(&[Durability::Durable, Durability::Deferred]))
}
