//! Memory that a read fills. It may be uninitialised or shared with other threads, so it is written
//! through a raw pointer, and becomes a slice only once that is sound.

use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;

/// A buffer that can be written but not read.
#[derive(Debug)]
pub struct OutBuf<'a> {
    start: NonNull<u8>,
    len: usize,
    memory: Memory,
    borrow: PhantomData<&'a mut [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Memory {
    Initialised,
    Uninitialised,
    Shared,
}

// SAFETY: it stands for a `&mut [u8]`, or for bytes that any thread may write.
unsafe impl Send for OutBuf<'_> {}
// SAFETY: a shared reference gives no access to the bytes.
unsafe impl Sync for OutBuf<'_> {}

impl<'a> From<&'a mut [u8]> for OutBuf<'a> {
    #[inline]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self::new(NonNull::from(bytes), Memory::Initialised)
    }
}

impl<'a> OutBuf<'a> {
    #[inline]
    fn new(bytes: NonNull<[u8]>, memory: Memory) -> Self {
        Self { start: bytes.cast(), len: bytes.len(), memory, borrow: PhantomData }
    }

    /// Memory that has just been allocated.
    ///
    /// # Safety
    ///
    /// For all of `'a`, the bytes must be writable and used by nothing else.
    #[inline]
    pub unsafe fn uninitialised(bytes: NonNull<[u8]>) -> Self {
        Self::new(bytes, Memory::Uninitialised)
    }

    /// Memory that other threads may read or write meanwhile. They then see a mixture of bytes.
    ///
    /// # Safety
    ///
    /// For all of `'a`, the bytes must be writable, and no reference to them may exist.
    #[inline]
    pub unsafe fn shared(bytes: NonNull<[u8]>) -> Self {
        Self::new(bytes, Memory::Shared)
    }

    /// Its size in bytes.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "it is room to fill, not a collection")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether others may change the bytes, so that they cannot be verified where they are.
    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        self.memory == Memory::Shared
    }

    #[inline]
    pub(crate) fn split_at(self, middle: usize) -> (Self, Self) {
        assert!(middle <= self.len);
        // SAFETY: `middle` is within the buffer, or at its end.
        let rest = unsafe { self.start.add(middle) };
        (Self { len: middle, ..self }, Self { start: rest, len: self.len - middle, ..self })
    }

    #[inline]
    pub(crate) fn part(&mut self, range: Range<usize>) -> OutBuf<'_> {
        OutBuf { borrow: PhantomData, ..*self }.split_at(range.end).0.split_at(range.start).1
    }

    /// Cuts it into pieces of `size` bytes; the last may be shorter.
    pub(crate) fn chunks(self, size: usize) -> impl Iterator<Item = Self> {
        let mut rest = Some(self);
        std::iter::from_fn(move || {
            let all = rest.take().filter(|all| all.len > 0)?;
            let len = size.min(all.len);
            let (first, later) = all.split_at(len);
            rest = Some(later);
            Some(first)
        })
    }

    /// Fills it with `bytes`.
    ///
    /// # Panics
    ///
    /// If they are of another length.
    #[inline]
    pub fn copy_from(&mut self, bytes: &[u8]) {
        assert_eq!(bytes.len(), self.len);
        // SAFETY: the buffer is writable and as long. No reference to it exists, so `bytes` lie elsewhere.
        unsafe { self.start.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    /// A slice to write to, unless the memory is shared. Uninitialised memory is zeroed first.
    #[inline]
    pub(crate) fn as_slice(&mut self) -> Option<&mut [u8]> {
        if self.memory == Memory::Uninitialised {
            // SAFETY: the buffer is writable.
            unsafe { self.start.write_bytes(0, self.len) };
            self.memory = Memory::Initialised;
        }
        // SAFETY: the memory is initialised now, and `self` is the only way to it.
        (!self.is_shared())
            .then(|| unsafe { NonNull::slice_from_raw_parts(self.start, self.len).as_mut() })
    }

    /// Fills it from `offset` of a file. Returns the bytes, unless the memory is shared.
    #[cfg(unix)]
    pub(super) fn read_from(
        self,
        file: &std::fs::File,
        offset: u64,
    ) -> io::Result<Option<&'a [u8]>> {
        use std::os::fd::AsRawFd;
        let mut done = 0;
        while done < self.len {
            let position = (offset + done as u64).cast_signed();
            // macOS refuses longer reads.
            let len = (self.len - done).min(1 << 30);
            // SAFETY: the call writes at most `len` bytes from `done` on, which the buffer has.
            let read = unsafe {
                libc::pread(file.as_raw_fd(), self.start.as_ptr().add(done).cast(), len, position)
            };
            match usize::try_from(read).map_err(|_| io::Error::last_os_error()) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(read) => done += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        // SAFETY: the kernel has written every byte, and `self` was the only way to them.
        Ok((!self.is_shared())
            .then(|| unsafe { NonNull::slice_from_raw_parts(self.start, self.len).as_ref() }))
    }

    /// As `read_from`, through a call that fills a slice.
    pub(super) fn read_with(
        mut self,
        read: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<Option<&'a [u8]>> {
        let Some(bytes) = self.as_slice() else {
            let mut bytes = vec![0; self.len];
            read(&mut bytes)?;
            self.copy_from(&bytes);
            return Ok(None);
        };
        read(bytes)?;
        // SAFETY: `as_slice` has initialised the memory, which `self` alone had for all of `'a`.
        Ok(Some(unsafe { NonNull::slice_from_raw_parts(self.start, self.len).as_ref() }))
    }
}
