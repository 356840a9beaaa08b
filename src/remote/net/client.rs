//! Gets a range of one object: resumes where a reply broke off, tries again within a time limit, and
//! makes sure that every byte is of the same version of the object.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use object_store::path::Path as Key;
use object_store::{GetOptions, GetResult, ObjectStore};
use tokio::sync::Semaphore;

use super::failure::{Next, compressed, next_after, replaced, unreachable};
use super::service::Service;
use super::transport::{Ending, Witness};
use crate::os::PerProcess;
use crate::os::sync::Mutex;
use crate::{ErrorKind, Result};

/// Opening gives up sooner than reading, since a wrong address is the likelier cause.
const PATIENCE_AT_OPEN: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A process has so many requests in flight. Short ones never queue behind long ones.
const SHORT_REQUESTS: usize = 64;
const LONG_REQUESTS: usize = 24;
const SHORT_BYTES: u64 = 512 << 10;
/// A reply that brings this much before it breaks off starts the time limit afresh.
const PROGRESS_BYTES: u64 = 16 << 10;

/// What tells one object from another at the same address.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::remote) struct Version {
    pub(in crate::remote) len: u64,
    /// The `ETag`, or without one the time of the last change.
    pub(in crate::remote) tag: String,
}

/// An object's version and its first bytes.
#[derive(PartialEq, Eq)]
pub(in crate::remote) struct Head {
    pub(in crate::remote) version: Version,
    pub(in crate::remote) bytes: Vec<u8>,
}

type Connection = (Arc<dyn ObjectStore>, Key);

pub(in crate::remote) struct Client {
    service: Service,
    /// With the bucket's region, if the service has named another.
    connection: PerProcess<Mutex<(Option<Connection>, Option<String>)>>,
    has_ranges: AtomicBool,
}

/// Takes the bytes of a range, in order.
type Sink<'a> = &'a mut (dyn FnMut(u64, &[u8]) -> Result<()> + Send);

/// A range on its way.
struct Transfer<'a> {
    left: Range<u64>,
    version: Option<Version>,
    sink: Sink<'a>,
}

impl Client {
    pub(in crate::remote) fn new(address: &Path, options: &[(String, String)]) -> Result<Self> {
        let (service, connection) =
            (Service::new(address, options)?, PerProcess::new(Mutex::default()));
        Ok(Self { service, connection, has_ranges: true.into() })
    }

    /// False once the server has answered a request for a range with the whole object.
    pub(in crate::remote) fn has_ranges(&self) -> bool {
        self.has_ranges.load(Relaxed)
    }

    pub(in crate::remote) fn patience(&self) -> Duration {
        self.service.patience
    }

    /// Gets up to `len` bytes from the start. It needs no HEAD, which a signed address refuses.
    pub(in crate::remote) async fn head(&self, len: u64) -> Result<Head> {
        let mut bytes = Vec::new();
        let sink = &mut |_, more: &[u8]| {
            bytes.extend_from_slice(more);
            Ok(())
        };
        let mut transfer = Transfer { left: 0..len, version: None, sink };
        self.complete(&mut transfer, self.patience().min(PATIENCE_AT_OPEN)).await?;
        let version = transfer.version.unwrap_or(Version { len: 0, tag: String::new() });
        Ok(Head { version, bytes })
    }

    /// Gets a range of `version` of the object. `is_wanted` is asked when the request's turn has come.
    pub(in crate::remote) async fn get(
        &self,
        (range, version): (Range<u64>, &Version),
        is_wanted: impl FnOnce() -> bool,
        sink: Sink<'_>,
    ) -> Result<()> {
        static TURNS: LazyLock<PerProcess<[Semaphore; 2]>> =
            LazyLock::new(|| PerProcess::new(turns()));
        fn turns() -> [Semaphore; 2] {
            [SHORT_REQUESTS, LONG_REQUESTS].map(Semaphore::new)
        }
        let is_long = range.end - range.start > SHORT_BYTES;
        let _turn = TURNS.get(|_| turns())[usize::from(is_long)].acquire().await;
        if !is_wanted() {
            return Err(unreachable("the request was given up"));
        }
        let mut transfer = Transfer { left: range, version: Some(version.clone()), sink };
        self.complete(&mut transfer, self.patience()).await
    }

    async fn complete(&self, transfer: &mut Transfer<'_>, patience: Duration) -> Result<()> {
        let (mut since, mut pause, mut has_renewed) = (Instant::now(), Duration::ZERO, false);
        while !transfer.left.is_empty() {
            let (start, witness) = (transfer.left.start, Witness::default());
            if self.attempt(transfer, &witness).await? {
                break;
            }
            if transfer.left.start - start >= PROGRESS_BYTES {
                (since, pause) = (Instant::now(), Duration::ZERO);
            }
            let is_open = transfer.version.is_some();
            let error = match next_after(witness.ending()) {
                Next::Fail(error) if is_open && error.kind() == ErrorKind::NotFound => {
                    return Err(replaced());
                }
                Next::TooShort if is_open => return Err(replaced()),
                Next::TooShort => break,
                Next::Renew(_, region) if !has_renewed => {
                    has_renewed = true;
                    let mut connection = self.connection().lock();
                    *connection = (None, region.or(connection.1.take()));
                    continue;
                }
                Next::Fail(error) | Next::Renew(error, _) => return Err(error),
                Next::WithoutRanges if self.has_ranges.swap(false, Relaxed) => continue,
                Next::WithoutRanges => unreachable("its replies break off"),
                Next::Retry(error) => error,
            };
            if since.elapsed() + pause >= patience {
                let seconds = since.elapsed().as_secs();
                return Err(
                    error.leading_to(ErrorKind::Unreachable, &format!("gave up after {seconds} s"))
                );
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2 + Duration::from_millis(100)).min(LONGEST_PAUSE);
        }
        Ok(())
    }

    fn connection(&self) -> &Mutex<(Option<Connection>, Option<String>)> {
        self.connection.get(|_| Mutex::default())
    }

    /// Makes one request. Returns false if it failed in a way that `witness` knows of.
    async fn attempt(&self, transfer: &mut Transfer<'_>, witness: &Witness) -> Result<bool> {
        let (store, key) = match &mut *self.connection().lock() {
            (Some(connection), _) => connection.clone(),
            (none, region) => none.insert(self.service.connect(region.as_deref())?).clone(),
        };
        let range = self.has_ranges().then(|| transfer.left.clone().into());
        let mut options = GetOptions { range, ..GetOptions::default() };
        options.extensions.insert(witness.clone());
        let Ok(reply) = store.get_opts(&key, options).await else { return Ok(false) };
        if matches!(witness.ending(), Ending::Reply(reply) if reply.is_compressed) {
            return Err(compressed());
        }
        transfer.take(reply).await
    }
}

impl Transfer<'_> {
    /// Hands on the part of a reply that is still wanted. Returns whether that was all.
    async fn take(&mut self, reply: GetResult) -> Result<bool> {
        let tag = reply.meta.e_tag.clone().unwrap_or_else(|| reply.meta.last_modified.to_string());
        let version = Version { len: reply.meta.size, tag };
        if *self.version.get_or_insert_with(|| version.clone()) != version {
            return Err(replaced());
        }
        self.left.end = self.left.end.min(version.len);
        let (mut offset, mut body) = (reply.range.start, reply.into_stream());
        while !self.left.is_empty() {
            let Some(Ok(bytes)) = body.next().await else { return Ok(false) };
            let end = self.left.end.min(offset + bytes.len() as u64);
            if self.left.start < end {
                let part = &bytes[(self.left.start - offset) as usize..(end - offset) as usize];
                (self.sink)(self.left.start, part)?;
                self.left.start = end;
            }
            offset += bytes.len() as u64;
        }
        Ok(true)
    }
}
