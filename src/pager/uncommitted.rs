//! The part of a write transaction that its own reads need: dirty nodes and unwritten bytes.

use crate::format::{Extent, Node, NodeBuf};
use crate::os::Process;
use crate::{Error, ErrorKind, Result};

pub(crate) struct Uncommitted {
    nodes: Vec<Option<NodeBuf>>,
    vacant: Vec<usize>,
    /// Bytes that belong in the file from `buffer_start`, a page boundary, on. A blob lies wholly
    /// in the buffer or is wholly in the file.
    pub(crate) buffer: Vec<u8>,
    pub(crate) buffer_start: u64,
    /// What ended the transaction, if something has.
    failure: Option<String>,
    process: Process,
}

impl Uncommitted {
    pub(crate) fn new(buffer: Vec<u8>, process: Process) -> Self {
        Self {
            nodes: Vec::new(),
            vacant: Vec::new(),
            buffer,
            buffer_start: 0,
            failure: None,
            process,
        }
    }

    #[inline]
    pub(crate) fn ensure_usable(&self) -> Result<()> {
        if self.failure.is_none() && self.process.is_current() {
            Ok(())
        } else {
            Err(self.unusable())
        }
    }

    #[cold]
    fn unusable(&self) -> Error {
        match &self.failure {
            Some(cause) if self.process.is_current() => Error::new(
                ErrorKind::Poisoned,
                format!("the transaction has failed, so abort it and begin again ({cause})"),
            ),
            _ => Error::new(
                ErrorKind::Forked,
                "this write transaction belongs to the parent process; begin a new one after the fork",
            ),
        }
    }

    pub(crate) fn poison(&mut self, cause: &Error) {
        self.failure.get_or_insert_with(|| cause.message().to_owned());
    }

    #[inline]
    pub(crate) fn node(&self, index: usize) -> Result<Node<'_>> {
        let node = self.nodes.get(index).and_then(Option::as_ref);
        node.map(NodeBuf::node)
            .ok_or_else(|| Error::corrupt("a node points to one that does not exist"))
    }

    #[inline]
    pub(crate) fn node_mut(&mut self, index: usize) -> &mut NodeBuf {
        self.nodes[index].as_mut().expect("a dirty pointer leads to a dirty node")
    }

    pub(crate) fn add(&mut self, node: NodeBuf) -> usize {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.nodes.push(None);
            self.nodes.len() - 1
        });
        self.nodes[index] = Some(node);
        index
    }

    pub(crate) fn remove(&mut self, index: usize) -> NodeBuf {
        self.vacant.push(index);
        self.nodes[index].take().expect("a dirty pointer leads to a dirty node")
    }

    #[inline]
    pub(crate) fn dirty_nodes(&self) -> usize {
        self.nodes.len() - self.vacant.len()
    }

    /// Where the next byte written will go.
    pub(crate) fn position(&self) -> u64 {
        self.buffer_start + self.buffer.len() as u64
    }

    #[inline]
    pub(super) fn buffered(&self, extent: Extent) -> Option<&[u8]> {
        self.buffer
            .get(extent.offset.checked_sub(self.buffer_start)? as usize..)?
            .get(..extent.len as usize)
    }
}
