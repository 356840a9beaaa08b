//! The public calls of compaction.

use super::{Compaction, Store, admin};
use crate::Result;

impl Store {
    /// Gives free space back to the disk, in place, while others read and write.
    ///
    /// It works in short, durable steps, so it may be killed at any point, and needs no room for a
    /// copy. What a tag or a snapshot sees stays where it is, and the result says how much that is.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
    /// # let mut txn = store.write()?;
    /// # txn.put("scan", vec![7; 4 << 20])?;
    /// # txn.put("label", "cat")?;
    /// # txn.commit()?;
    /// let mut txn = store.write()?;
    /// txn.delete("scan")?; // of four megabytes
    /// txn.commit()?;
    /// let compaction = store.compact()?;
    /// # #[cfg(target_os = "linux")]
    /// assert!(compaction.freed_bytes > 4_000_000 && compaction.file_bytes < 200_000);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn compact(&self) -> Result<Compaction> {
        self.compact_with(|_| Ok(()))
    }

    /// As [`compact`](Self::compact), showing `progress` the figures so far: before each step, and
    /// while it waits. No lock is held meanwhile. An error from it stops the work, and what is done stays done.
    pub fn compact_with(
        &self,
        mut progress: impl FnMut(&Compaction) -> Result<()>,
    ) -> Result<Compaction> {
        self.handle().file.named(admin::compact(&self.0, &mut progress))
    }
}
