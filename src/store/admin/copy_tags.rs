//! Copying tags with what they share: the oldest is written whole, and each later one as a difference.

use super::check::Report;
use super::staged::StagedFile;
use crate::Result;
use crate::format::Commit;
use crate::pager::Fetched;
use crate::store::read::walk::{Progress, Visitor, cause, is_damage, walk};
use crate::store::read::{Damage, Snapshot, Value};

/// A new store that is taken from one commit of the source to the next.
pub(super) struct Replay<'a> {
    pub(super) staged: &'a StagedFile,
    pub(super) skips_damage: bool,
    /// The source's commit whose contents it has.
    pub(super) at: Option<Snapshot>,
}

impl Replay<'_> {
    /// Copies the store's tags that name `last` or an earlier commit.
    pub(super) fn tags(
        &mut self,
        last: &Snapshot,
        report: &mut Report,
        progress: Progress<'_>,
    ) -> Result<()> {
        // An older commit may list tags that are gone, and a tagged one's list is not to be read.
        let file = &last.pager().file;
        let newest =
            if last.is_newest() { last.clone() } else { file.named(Snapshot::newest(file))? };
        let tags = self.unless_damaged(last, "the list of tags", report, newest.tags())?;
        for tag in tags.into_iter().flatten() {
            let place = tag.described();
            if tag.dead {
                report.warnings.push(tag.obituary());
                report.dead_tags.push(tag.name);
            } else if tag.commit <= last.commit_number()
                // Someone may have deleted it since the copy began.
                && let Some(tagged) = newest.pin_tag(&tag)?
            {
                let copied = self.advance(&tagged, progress);
                if self.unless_damaged(last, &place, report, copied)?.is_some() {
                    self.staged.write()?.commit_tag(&tag.name, &tag.message, tag.time)?;
                    report.tags += 1;
                }
            }
        }
        Ok(())
    }

    /// Ends the copy with the contents of `last`. Returns false if they are damaged and to be salvaged.
    pub(super) fn finish(
        &mut self,
        last: &Snapshot,
        report: &mut Report,
        progress: Progress<'_>,
    ) -> Result<bool> {
        struct Counter<'a>(&'a mut Report, Progress<'a>);
        impl Visitor for Counter<'_> {
            const READS_VALUES: bool = false;

            fn value(&mut self, value: &Value<'_>, _: Fetched<'_>) -> Result<()> {
                self.0.count(value);
                self.1(0)
            }
        }

        match self.advance(last, progress) {
            Err(error) if self.skips_damage && is_damage(&error, last.pager()) => return Ok(false),
            outcome => outcome?,
        }
        let walked = walk(last.pager(), last.root(), Commit(0), &mut Counter(report, progress));
        report.nodes = last.pager().named(walked)?;
        Ok(true)
    }

    /// Commits the contents of `to`. After an error the copy is as it was.
    fn advance(&mut self, to: &Snapshot, progress: Progress<'_>) -> Result<()> {
        let from = self.at.as_ref().map(|from| (from.pager().strict(), from.root()));
        let mut txn = self.staged.write()?;
        txn.apply(from.as_ref().map(|(pager, root)| (pager, *root)), to, progress)?;
        txn.commit()?;
        self.at = Some(to.clone());
        Ok(())
    }

    /// A salvage lists what is damaged, and goes on without it.
    fn unless_damaged<T>(
        &self,
        source: &Snapshot,
        place: &str,
        report: &mut Report,
        outcome: Result<T>,
    ) -> Result<Option<T>> {
        match outcome {
            Err(error) if is_damage(&error, source.pager()) => {
                if !self.skips_damage {
                    return Err(error.context(place));
                }
                let problem = format!("it is left out, because {}", cause(&error));
                report.damage.push(Damage { place: place.to_owned(), key: None, problem });
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}
