//! Keys and values that come from Python.

use std::borrow::Cow;
use std::io::{self, Read};

use chunkwell::{Error, ErrorKind};
use numpy::PyUntypedArray;
use pyo3::PyTypeInfo;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyString};

use crate::errors::{OrRaise, WrongTypeError, warn};
use crate::once::intern;

/// A key: `bytes`, a `str` as UTF-8, or a copy of a `bytearray` or `memoryview`.
///
/// Other buffers are refused, because a NumPy integer would pass for one.
pub(crate) struct Key<'a>(Cow<'a, [u8]>);

impl<'a> Key<'a> {
    #[inline]
    pub(crate) fn new(key: &'a Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(bytes) = key.cast_exact::<PyBytes>() {
            Ok(Self(bytes.as_bytes().into()))
        } else if let Ok(text) = key.cast::<PyString>() {
            Ok(Self(text.to_str()?.as_bytes().into()))
        } else if let Ok(bytes) = key.cast::<PyBytes>() {
            Ok(Self(bytes.as_bytes().into()))
        } else if key.is_instance_of::<PyByteArray>() || key.is_instance_of::<PyMemoryView>() {
            let copy = key.py().get_type::<PyBytes>().call1((key,))?;
            Ok(Self(Input::new(&copy)?.to_vec().or_raise()?.into()))
        } else {
            let kind = key.get_type().name()?;
            Err(WrongTypeError::new_err(format!("a key must be bytes or str, not {kind}")))
        }
    }
}

impl AsRef<[u8]> for Key<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The bytes of any object with the buffer protocol, in C order. It may be used without the GIL.
pub(crate) struct Input<'a>(Memory<'a>);

enum Memory<'a> {
    Fixed(&'a [u8]),
    /// Contiguous, and open to change by other threads, so no slice is ever made over it.
    Shared(PyUntypedBuffer),
}

impl<'a> Input<'a> {
    #[inline]
    pub(crate) fn new(value: &'a Bound<'_, PyAny>) -> PyResult<Self> {
        match value.cast::<PyBytes>() {
            Ok(bytes) => Ok(Self(Memory::Fixed(bytes.as_bytes()))),
            Err(_) => Ok(Self(Memory::Shared(contiguous(value)?))),
        }
    }

    pub(crate) fn len(&self) -> usize {
        match &self.0 {
            Memory::Fixed(bytes) => bytes.len(),
            Memory::Shared(buffer) => buffer.len_bytes(),
        }
    }

    /// The bytes, if nothing can change them.
    pub(crate) fn fixed(&self) -> Option<&'a [u8]> {
        match self.0 {
            Memory::Fixed(bytes) => Some(bytes),
            Memory::Shared(_) => None,
        }
    }

    /// The bytes, copied if something could change them.
    pub(crate) fn to_fixed(&self) -> chunkwell::Result<Cow<'a, [u8]>> {
        self.fixed().map_or_else(|| self.to_vec().map(Cow::from), |bytes| Ok(bytes.into()))
    }

    fn to_vec(&self) -> chunkwell::Result<Vec<u8>> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(self.len()).map_err(|_| {
            Error::new(ErrorKind::OutOfMemory, format!("cannot copy {} bytes", self.len()))
        })?;
        copy.resize(self.len(), 0);
        self.copy_into(0, &mut copy);
        Ok(copy)
    }

    /// Copies the bytes out piece by piece, each byte once.
    pub(crate) fn reader(&self) -> impl Read + Send + '_ {
        Reader { input: self, position: 0 }
    }

    fn copy_into(&self, offset: usize, out: &mut [u8]) {
        assert!(offset <= self.len() && out.len() <= self.len() - offset);
        match &self.0 {
            Memory::Fixed(bytes) => out.copy_from_slice(&bytes[offset..][..out.len()]),
            Memory::Shared(_) if out.is_empty() => {}
            // SAFETY: The export keeps `len_bytes` contiguous bytes in place, and the range lies
            // within them. A thread that writes meanwhile can only change which bytes are copied.
            Memory::Shared(buffer) => unsafe {
                let source = buffer.buf_ptr().cast::<u8>().add(offset);
                source.copy_to_nonoverlapping(out.as_mut_ptr(), out.len());
            },
        }
    }
}

fn contiguous(value: &Bound<'_, PyAny>) -> PyResult<PyUntypedBuffer> {
    let py = value.py();
    let refuse = |cause: Option<PyErr>| {
        let kind = value.get_type().name().map_or_else(|_| "that".into(), |name| name.to_string());
        let error = WrongTypeError::new_err(format!(
            "a value must be bytes or another buffer of plain data, not {kind}; encode it first"
        ));
        error.set_cause(py, cause);
        error
    };
    let view = PyMemoryView::from(value).map_err(|cause| refuse(Some(cause)))?;
    let format: String = view.getattr(intern!(py, "format"))?.extract()?;
    // Field names lie between colons; an `O` outside them is the address of a Python object.
    if format.split(':').step_by(2).any(|codes| codes.contains('O')) {
        return Err(refuse(None));
    }
    if let Some(surprise) = surprise(value, &format)? {
        warn(py, "LossyCastWarning", surprise)?;
    }
    match PyUntypedBuffer::get(&view) {
        Ok(buffer) if buffer.is_c_contiguous() => Ok(buffer),
        _ => PyUntypedBuffer::get(&view.call_method0(intern!(py, "tobytes"))?),
    }
}

/// What to say if the bytes of a buffer are not the value that the program sees in it.
fn surprise(value: &Bound<'_, PyAny>, format: &str) -> PyResult<Option<&'static str>> {
    if format.ends_with('w') {
        return Ok(Some(
            "NumPy text is stored as its buffer, which is UTF-32; \
             pass text.encode() for UTF-8, or .tobytes() if the buffer is meant",
        ));
    }
    let is_array_subclass = !value.get_type().is(PyUntypedArray::type_object(value.py()))
        && value.is_instance_of::<PyUntypedArray>();
    let is_masked = is_array_subclass
        && !format.starts_with('T')
        && value.py().import("numpy.ma")?.call_method1("is_masked", (value,))?.is_truthy()?;
    Ok(is_masked.then_some("a masked array is stored without its mask; pass array.filled(...)"))
}

struct Reader<'a> {
    input: &'a Input<'a>,
    position: usize,
}

impl Read for Reader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = out.len().min(self.input.len() - self.position);
        self.input.copy_into(self.position, &mut out[..len]);
        self.position += len;
        Ok(len)
    }
}
