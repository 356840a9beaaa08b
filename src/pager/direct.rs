//! Reading a list of extents past the page cache, with buffers and descriptors from one pool.
//!
//! The pool is bounded and nobody waits for it: a read that finds it empty uses the page cache.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, OnceLock, Weak};

use super::need::Staged;
use super::route::Router;
use crate::format::Extent;
use crate::os::sync::{Mutex, once, take_inherited};
use crate::os::{self, DataFile, DirectFile, PerProcess, ReadQueue};
use crate::{Error, Result};

/// The longest extent that is read in one request.
pub(super) const LONGEST_REQUEST: u64 = ReadQueue::BYTES as u64 / 4;
const MOST_QUEUES: usize = 32;
const MOST_DESCRIPTORS: usize = 16;

#[derive(Default)]
struct Pool {
    queues: Mutex<Queues>,
    /// The one used last comes last.
    files: Mutex<VecDeque<(Weak<DataFile>, Arc<DirectFile>)>>,
}

#[derive(Default)]
struct Queues {
    idle: Vec<ReadQueue>,
    in_use: usize,
}

static POOL: OnceLock<PerProcess<Pool>> = OnceLock::new();

impl Pool {
    fn get() -> &'static Self {
        let inherit = |parent: &Self| {
            drop(take_inherited(&parent.queues));
            Self { queues: Mutex::default(), files: Mutex::new(take_inherited(&parent.files)) }
        };
        once(&POOL, || PerProcess::new(Self::default())).get(inherit)
    }

    fn take_file(&self, data: &Arc<DataFile>) -> Option<Arc<DirectFile>> {
        let mut files = self.files.lock();
        let position = files.iter().rposition(|(of, _)| of.as_ptr() == Arc::as_ptr(data))?;
        files.remove(position).map(|(_, file)| file)
    }

    fn file(&self, data: &Arc<DataFile>) -> io::Result<Arc<DirectFile>> {
        let file = self.take_file(data).map_or_else(|| data.open_direct().map(Arc::new), Ok)?;
        let mut files = self.files.lock();
        files.push_back((Arc::downgrade(data), file.clone()));
        let oldest = (files.len() > MOST_DESCRIPTORS).then(|| files.pop_front());
        drop(files);
        drop(oldest);
        Ok(file)
    }

    fn queue(&self) -> io::Result<Option<ReadQueue>> {
        let mut queues = self.queues.lock();
        if queues.in_use == MOST_QUEUES {
            return Ok(None);
        }
        queues.in_use += 1;
        let idle = queues.idle.pop();
        drop(queues);
        idle.map_or_else(ReadQueue::new, Ok).map(Some).inspect_err(|_| self.give_back(None))
    }

    fn give_back(&self, queue: Option<ReadQueue>) {
        let mut queues = self.queues.lock();
        queues.in_use = queues.in_use.saturating_sub(1);
        queues.idle.extend(queue);
    }
}

/// Closes the pool's descriptors of a file, which would keep its disk space after a deletion.
pub(super) fn close_descriptors(data: &Arc<DataFile>) {
    while POOL.get().is_some() && Pool::get().take_file(data).is_some() {}
}

/// Extents that are being read, to be taken in order. Dropping it waits for those under way.
pub(super) struct DirectReads<'a> {
    data: &'a DataFile,
    router: &'a Router,
    file: Arc<DirectFile>,
    /// Missing only while it is dropped.
    queue: Option<ReadQueue>,
    extents: Vec<Extent>,
    /// How many extents have entered the queue, and how many have left it.
    pushed: usize,
    popped: usize,
}

impl<'a> DirectReads<'a> {
    /// Nothing, if the file cannot be read directly now. No extent is empty or longer than a request.
    pub(super) fn new(
        data: &'a Arc<DataFile>,
        router: &'a Router,
        extents: Vec<Extent>,
    ) -> Option<Self> {
        let pool = Pool::get();
        match pool.file(data).and_then(|file| Ok((file, pool.queue()?))) {
            Ok((file, queue)) => queue.map(|queue| Self {
                data,
                router,
                file,
                queue: Some(queue),
                extents,
                pushed: 0,
                popped: 0,
            }),
            Err(error) => {
                // A shortage may pass, and a refusal will not.
                if !os::is_out_of_descriptors(&error) && error.kind() != io::ErrorKind::OutOfMemory
                {
                    router.refuse();
                }
                None
            }
        }
    }

    /// Keeps the queue full. Each call to the kernel has its cost, so requests go in groups.
    pub(super) fn start(&mut self) {
        let (Some(queue), align) = (&mut self.queue, self.file.align()) else { return };
        while let Some(extent) = self.extents.get(self.pushed) {
            let offset = extent.offset - extent.offset % align;
            if !queue.push(offset, (extent.end().next_multiple_of(align) - offset) as usize) {
                break;
            }
            self.pushed += 1;
        }
        let (unsent, in_flight) = queue.counts();
        // One read by itself is quickest as an ordinary call.
        if self.extents.len() > 1 && unsent > 0 && unsent * 4 >= in_flight {
            self.data.submit(&self.file, queue);
        }
    }

    /// Waits for the extent with this number. Those before it are gone for good.
    pub(super) fn get(&mut self, number: usize) -> Result<Staged<'_>> {
        self.start();
        while self.popped < number {
            self.queue.as_mut().map(ReadQueue::pop);
            self.popped += 1;
            self.start();
        }
        let Extent { offset, len } = self.extents[number];
        let front = self.queue.as_mut().and_then(ReadQueue::front);
        let (start, bytes, filled) = front.expect("an empty queue has room for any request");
        let wanted = (offset - start) as usize..(offset + len - start) as usize;
        while *filled < wanted.end {
            let from = *filled - *filled % self.file.align() as usize;
            let read =
                match self.data.read_direct(&self.file, &mut bytes[from..], start + from as u64) {
                    Ok(read) if from + read > *filled => Ok(from + read),
                    Err(error) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
                    // The file ends here, or its file system wants reads of another form.
                    outcome => {
                        outcome.inspect_err(|_| self.router.refuse()).ok();
                        let rest = &mut bytes[*filled..wanted.end];
                        self.data.read_exact_at(rest, start + *filled as u64).map(|()| wanted.end)
                    }
                };
            let failed = |error| Error::io(format_args!("read {}", Extent { offset, len }), error);
            *filled = read.map_err(failed)?;
        }
        Ok(Staged { offset, bytes: &bytes[wanted] })
    }
}

impl Drop for DirectReads<'_> {
    fn drop(&mut self) {
        let mut queue = self.queue.take();
        while queue.as_mut().is_some_and(ReadQueue::pop) {}
        Pool::get().give_back(queue.filter(ReadQueue::is_usable));
    }
}
