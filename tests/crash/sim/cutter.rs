//! Cutting the power in a recorded run, and holding the file that is left to the store's promise.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;

use chunkwell::testing::Tuning;
use chunkwell::{Result, Stats, Store};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use super::disk::{Event, Promise, Trace};
use super::durable_image::{Change, DurableImage};
use super::{Defect, Dice, Model, PAGE, Start, Workload, scratch};

/// What the cuts have met, to show that the workloads reach what they are meant to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) cuts: u64,
    pub(crate) during_recovery: u64,
    pub(crate) without_a_file: u64,
    pub(crate) with_unequal_roots: u64,
    pub(crate) rolled_back: u64,
    pub(crate) on_a_deferred_commit: u64,
    pub(crate) after_a_trim: u64,
    pub(crate) after_a_punch: u64,
    pub(crate) after_a_failed_sync: u64,
    pub(crate) after_condensing_the_log: u64,
    pub(crate) with_tags: u64,
    pub(crate) with_a_deleted_tag_back: u64,
    pub(crate) with_the_bit_only_in_the_root: u64,
    pub(crate) with_a_torn_first_page: u64,
}

/// The features needed to write, as page 0 has them if it is valid, and as the root copies do.
struct Bits {
    first_page: Option<u64>,
    roots: u64,
}

impl Bits {
    fn of(image: &[u8]) -> Self {
        let copies = [1, 2].map(|page| &image[page * PAGE..][..256]);
        let intact = copies.into_iter().filter(|root| is_intact(root));
        Self {
            first_page: (word(image, 56) == xxh3_64(&image[..56])).then(|| word(image, 48)),
            roots: intact.fold(0, |bits, root| bits | word(root, 192)),
        }
    }

    fn agree(&self) -> bool {
        self.first_page == Some(self.roots)
    }
}

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().unwrap())
}

fn is_intact(root: &[u8]) -> bool {
    word(root, 0) == xxh3_64(&root[8..])
}

pub(crate) struct Cutter {
    dir: TempDir,
    /// Overwritten for each cut, which is much quicker than making a new file.
    wreck: File,
    image: Vec<u8>,
    dice: Dice,
    defect: Option<Defect>,
    pub(crate) tally: Tally,
}

impl Cutter {
    pub(crate) fn new(defect: Option<Defect>) -> Self {
        let dir = scratch();
        let wreck = File::create(dir.path().join("wreck.cw")).unwrap();
        Self { dir, wreck, image: Vec::new(), dice: Dice::new(0), defect, tally: Tally::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A workload whose cuts, like its own steps, follow from `dice` alone.
    pub(crate) fn workload(&mut self, start: Option<&Start>, mut dice: Dice) -> Workload {
        self.dice = Dice::new(dice.word());
        Workload::new(&self.path("running.cw"), start, dice, self.defect)
    }

    /// Cuts after every step, and after every step of some of the recoveries, `depth` times over.
    pub(crate) fn cut_everywhere(&mut self, trace: &Trace, depth: u32) {
        for start in self.cut(trace, |_, _| true, if depth == 0 { 0 } else { 2 }) {
            let dice = Dice::new(self.dice.word());
            let (mut recovery, before) = (self.workload(Some(&start), dice), self.tally);
            recovery.run(self.dice.below(3), Some(2));
            self.cut_everywhere(&recovery.finish(), depth - 1);
            self.tally.during_recovery = before.during_recovery + self.tally.cuts - before.cuts;
        }
    }

    /// Cuts after the steps that `is_wanted` picks, given the steps since the last fault.
    ///
    /// Returns up to `keep` of the files that were left, chosen among those in need of repair.
    pub(crate) fn cut(
        &mut self,
        trace: &Trace,
        is_wanted: impl Fn(Option<usize>, &mut Dice) -> bool,
        keep: usize,
    ) -> Vec<Start> {
        let (mut durable, mut promise) = (trace.start.clone(), None);
        let (mut starts, mut candidates) = (Vec::new(), 0);
        let (mut since_fault, mut len, mut log_was_chained) = (None, 0, false);
        for event in &trace.events {
            match event {
                Event::Change(change) => durable.apply(change),
                Event::Fault => {
                    since_fault = Some(0);
                    continue;
                }
                Event::Promise(new) => {
                    let old: Option<&Promise> = promise.replace(new);
                    if old.is_none_or(|old| old.states.len() < new.states.len()) {
                        continue;
                    }
                }
            }
            since_fault = since_fault.map(|steps| steps + 1);
            if !is_wanted(since_fault, &mut self.dice) {
                continue;
            }
            let promise = promise.expect("a trace opens with a promise");
            self.tally.cuts += 1;
            match event {
                Event::Change(Change::Resize(new)) if *new < std::mem::replace(&mut len, *new) => {
                    self.tally.after_a_trim += 1;
                    self.judge_each_root_copy(&durable);
                }
                Event::Change(Change::Punch(_)) => {
                    self.tally.after_a_punch += 1;
                    self.judge_each_root_copy(&durable);
                }
                Event::Change(Change::DropDirtyPages { .. }) => self.tally.after_a_failed_sync += 1,
                _ => {}
            }
            if !durable.cut(&mut self.image, &mut self.dice) {
                assert!(!promise.file_exists, "after a power cut the file is gone");
                self.tally.without_a_file += 1;
                continue;
            }
            let (holds, needs_repair) =
                self.judge(promise).unwrap_or_else(|error| panic!("after a power cut: {error}"));
            if let Some(is_chained) = self.log_is_chained() {
                self.tally.after_condensing_the_log += u64::from(log_was_chained && !is_chained);
                log_was_chained = is_chained;
            }
            candidates += usize::from(needs_repair);
            if needs_repair && self.dice.below(candidates) < keep {
                if starts.len() == keep {
                    starts.swap_remove(self.dice.below(keep));
                }
                let promise = Promise { file_exists: true, ..promise.clone() };
                starts.push(Start { image: self.image.clone(), promise, holds });
            }
        }
        starts
    }

    /// Whether the space log of root copy A has several segments, if that can be told.
    fn log_is_chained(&self) -> Option<bool> {
        let word = |at: usize| Some(usize::from_le_bytes(*self.image.get(at..)?.first_chunk()?));
        let segment = word(PAGE + 128).filter(|&at| at > 0 && self.roots_agree())?;
        Some(word(segment)? != 0)
    }

    /// Whether the image has an intact deferred root that is newer than the commit that stands.
    fn has_a_root_after(&self, stats: &Stats) -> bool {
        let roots = [1, 2, 3, 4].map(|page| &self.image[page * PAGE..][..256]);
        let intact = || roots.iter().filter(|root| is_intact(root));
        let durable = intact().find(|root| word(root, 24) == stats.durable_commit).unwrap();
        intact().any(|root| root[40..56] == durable[24..40] && word(root, 24) > stats.commit)
    }

    fn roots_agree(&self) -> bool {
        self.image[PAGE..][..256] == self.image[2 * PAGE..][..256]
    }

    fn write_wreck(&mut self) {
        self.wreck.set_len(self.image.len() as u64).unwrap();
        self.wreck.rewind().and_then(|()| self.wreck.write_all(&self.image)).unwrap();
    }

    /// No hole and no cut may harm what either root copy on the disk reaches.
    fn judge_each_root_copy(&mut self, durable: &DurableImage) {
        for lost in [1, 2] {
            if !durable.with_only_losses(&mut self.image) || (lost == 2 && self.roots_agree()) {
                return;
            }
            self.image[lost * PAGE..][..PAGE].fill(0);
            self.write_wreck();
            let store = Store::options().read_only(true).open(self.path("wreck.cw"));
            if let Err(error) = store.and_then(|store| store.check()) {
                panic!("a root copy reaches what was given back: {error}");
            }
        }
    }

    /// The image must hold one of the promised states, pass a check and take a commit.
    ///
    /// Returns that state, and whether a writer had anything to mend or prove.
    fn judge(&mut self, promise: &Promise) -> Result<(Arc<Model>, bool)> {
        self.write_wreck();
        let trust_deferred_roots = self.defect == Some(Defect::DeferredRootsTrusted);
        let without = self.defect.and_then(Defect::missing_safeguard);
        let tuning =
            Tuning { growth_bytes: 8 << 10, trust_deferred_roots, without, ..Tuning::default() };
        let store = Store::options().tuning(tuning).open(self.path("wreck.cw"))?;

        let holds = Model::among(&promise.states, &store)?
            .expect("after a power cut the store holds none of the commits that it may");
        let bits = Bits::of(&self.image);
        assert!(
            holds.tags.is_empty() || bits.first_page != Some(0),
            "after a power cut the first release would write a store with tags"
        );
        assert!(!store.tags_in_doubt()?, "after a power cut the first release is blamed");
        let (before, stats) = (store.check()?, store.stats()?);
        let reports = [store.rolled_back(), stats.rolled_back, before.rolled_back];
        assert!(
            reports == [true; 3] || (reports == [false; 3] && !self.has_a_root_after(&stats)),
            "after a power cut a rollback goes unreported"
        );

        let (mut txn, value) = (store.write()?, self.dice.bytes(5000));
        txn.put("after the cut", &value)?;
        txn.commit()?;
        assert_eq!(store.read()?.get("after the cut")?, Some(&value[..]));
        let after = store.check()?;
        assert_eq!(
            (after.entries, after.value_bytes),
            (before.entries + 1, before.value_bytes + 5000),
            "after a power cut the next commit changed more than it should"
        );
        assert_eq!([before.tags, after.tags], [holds.tags.len() as u64; 2]);
        store.close()?;
        let mut header = vec![0; 3 * PAGE];
        File::open(self.path("wreck.cw"))
            .and_then(|mut file| file.read_exact(&mut header))
            .unwrap();
        assert!(Bits::of(&header).agree(), "after a power cut page 0 is not mended");

        let newest = &promise.states[promise.states.len() - 1];
        let is_back = holds.tags.keys().any(|name| !newest.tags.contains_key(name));
        self.tally.with_tags += u64::from(!holds.tags.is_empty());
        self.tally.with_a_deleted_tag_back += u64::from(is_back);
        self.tally.with_a_torn_first_page += u64::from(bits.first_page.is_none());
        self.tally.with_the_bit_only_in_the_root +=
            u64::from(bits.first_page == Some(0) && !bits.agree());

        let is_deferred = stats.commit != stats.durable_commit;
        self.tally.rolled_back += u64::from(stats.rolled_back);
        self.tally.on_a_deferred_commit += u64::from(is_deferred);
        self.tally.with_unequal_roots += u64::from(!self.roots_agree());
        Ok((holds, stats.rolled_back || is_deferred || !self.roots_agree() || !bits.agree()))
    }
}
