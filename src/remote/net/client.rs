//! Gets a range of one object: resumes where a reply broke off, tries again within a time limit, and
//! makes sure that every byte is of the same version of the object.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use object_store::{GetOptions, GetResult};
use tokio::time::timeout;

use super::failure::{Next, compressed, next_after, replaced, unreachable};
use super::runtime::Turn;
use super::service::{Connection, Service};
use super::transport::{Ending, Witness};
use crate::os::PerProcess;
use crate::os::sync::Mutex;
use crate::remote::shard::Version;
use crate::{ErrorKind, Result};

/// Opening gives up sooner than reading, since a wrong address is the likelier cause.
const PATIENCE_AT_OPEN: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A reply that brings this much before it breaks off starts the time limit afresh.
const PROGRESS_BYTES: u64 = 16 << 10;

/// An object's version and its first bytes.
pub(in crate::remote) struct Head {
    pub(in crate::remote) version: Version,
    pub(in crate::remote) bytes: Vec<u8>,
}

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
        self.complete(&mut transfer, Retries::at_open(self)).await?;
        let version = transfer.version.unwrap_or(Version { len: 0, tag: String::new() });
        Ok(Head { version, bytes })
    }

    /// Gets a range of `version` of the object.
    pub(in crate::remote) async fn get(
        &self,
        turn: Turn,
        version: &Version,
        sink: Sink<'_>,
    ) -> Result<()> {
        let mut transfer =
            Transfer { left: turn.range.clone(), version: Some(version.clone()), sink };
        self.complete(&mut transfer, Retries::new(self, self.patience())).await
    }

    async fn complete(&self, transfer: &mut Transfer<'_>, mut retries: Retries<'_>) -> Result<()> {
        while !transfer.left.is_empty() {
            let (start, witness) = (transfer.left.start, Witness::default());
            if self.attempt(transfer, &witness, retries.silence()).await? {
                break;
            }
            if transfer.left.start - start >= PROGRESS_BYTES {
                retries = Retries::new(self, retries.patience);
            }
            let is_open = transfer.version.is_some();
            match next_after(witness.ending()) {
                Next::Fail(error) if is_open && error.kind() == ErrorKind::NotFound => {
                    return Err(replaced());
                }
                Next::TooShort if is_open => return Err(replaced()),
                Next::TooShort => break,
                Next::WithoutRanges if self.has_ranges.swap(false, Relaxed) => {}
                next => retries.after(next).await?,
            }
        }
        Ok(())
    }

    fn connection(&self) -> &Mutex<(Option<Connection>, Option<String>)> {
        self.connection.get(|_| Mutex::default())
    }

    pub(super) fn connect(&self) -> Result<Connection> {
        Ok(match &mut *self.connection().lock() {
            (Some(connection), _) => connection.clone(),
            (none, region) => none.insert(self.service.connect(region.as_deref())?).clone(),
        })
    }

    /// Makes one request. Returns false if it failed in a way that `witness` knows of.
    async fn attempt(
        &self,
        transfer: &mut Transfer<'_>,
        witness: &Witness,
        silence: Duration,
    ) -> Result<bool> {
        let Connection { store, key, .. } = self.connect()?;
        let range = self.has_ranges().then(|| transfer.left.clone().into());
        let mut options = GetOptions { range, ..GetOptions::default() };
        options.extensions.insert(witness.clone());
        let Ok(Ok(reply)) = timeout(silence, store.get_opts(&key, options)).await else {
            return Ok(false);
        };
        if matches!(witness.ending(), Ending::Reply(reply) if reply.is_compressed) {
            return Err(compressed());
        }
        transfer.take(reply, silence).await
    }
}

/// The attempts at one request.
pub(super) struct Retries<'a> {
    client: &'a Client,
    patience: Duration,
    since: Instant,
    pause: Duration,
    has_renewed: bool,
}

impl<'a> Retries<'a> {
    fn new(client: &'a Client, patience: Duration) -> Self {
        Self { client, patience, since: Instant::now(), pause: Duration::ZERO, has_renewed: false }
    }

    pub(super) fn at_open(client: &'a Client) -> Self {
        Self::new(client, client.patience().min(PATIENCE_AT_OPEN))
    }

    /// How long an attempt may hear nothing, which leaves time for another.
    fn silence(&self) -> Duration {
        (self.patience / 2).max(LONGEST_PAUSE)
    }

    /// Gets ready for another attempt, or fails if there is to be none.
    pub(super) async fn after(&mut self, next: Next) -> Result<()> {
        let error = match next {
            Next::Renew(_, region) if !self.has_renewed => {
                self.has_renewed = true;
                let mut connection = self.client.connection().lock();
                *connection = (None, region.or(connection.1.take()));
                return Ok(());
            }
            Next::Fail(error) | Next::Renew(error, _) => return Err(error),
            Next::WithoutRanges | Next::TooShort => unreachable("its replies break off"),
            Next::Retry(error) => error,
        };
        if self.since.elapsed() + self.pause >= self.patience {
            let outcome = format!("gave up after {:.0} s", self.since.elapsed().as_secs_f64());
            return Err(error.leading_to(ErrorKind::Unreachable, &outcome));
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 2 + Duration::from_millis(100)).min(LONGEST_PAUSE);
        Ok(())
    }
}

impl Transfer<'_> {
    /// Hands on the part of a reply that is still wanted. Returns whether that was all.
    async fn take(&mut self, reply: GetResult, silence: Duration) -> Result<bool> {
        let tag = reply.meta.e_tag.clone().unwrap_or_else(|| reply.meta.last_modified.to_string());
        let version = Version { len: reply.meta.size, tag };
        if *self.version.get_or_insert_with(|| version.clone()) != version {
            return Err(replaced());
        }
        self.left.end = self.left.end.min(version.len);
        let (mut offset, mut body) = (reply.range.start, reply.into_stream());
        while !self.left.is_empty() {
            let Ok(Some(Ok(bytes))) = timeout(silence, body.next()).await else { return Ok(false) };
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
