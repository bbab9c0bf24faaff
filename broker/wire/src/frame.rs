//! What goes out on a socket: bytes, and regions of files that the kernel can send by itself.

use std::fmt;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use bytes::Bytes;

/// A file that can be read at any position, by many at once.
pub trait ReadAt: Send + Sync {
    /// Fills `buffer` from `position`, or fails.
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;

    /// The descriptor for `sendfile`, if this is a real file.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Where this stands for a file without keeping it open: the file itself.
    fn open(&self) -> io::Result<Option<Arc<dyn ReadAt>>> {
        Ok(None)
    }
}

/// A run of bytes in a file.
#[derive(Clone)]
pub struct FileRegion {
    pub file: Arc<dyn ReadAt>,
    pub position: u64,
    pub len: usize,
}

impl FileRegion {
    /// The file, with its descriptor if it has one. Hold it for one system call, and never while waiting for a reader.
    pub fn open(&self) -> io::Result<Arc<dyn ReadAt>> {
        Ok(self.file.open()?.unwrap_or_else(|| self.file.clone()))
    }

    /// Copies the region into memory.
    pub fn read(&self) -> io::Result<Bytes> {
        let mut bytes = vec![0; self.len];
        self.file.read_exact_at(&mut bytes, self.position)?;
        Ok(bytes.into())
    }
}

impl PartialEq for FileRegion {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file) && (self.position, self.len) == (other.position, other.len)
    }
}

impl fmt::Debug for FileRegion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {} of a file", self.len, self.position)
    }
}

/// Record batches, or any other part of a [`Frame`], wherever they are. What was decoded is always in memory.
#[derive(Debug, Clone, PartialEq)]
pub enum Records {
    Memory(Bytes),
    File(FileRegion),
}

impl Records {
    pub fn len(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::File(region) => region.len,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes, read from the file if that is where they are.
    pub fn into_bytes(self) -> io::Result<Bytes> {
        match self {
            Self::Memory(bytes) => Ok(bytes),
            Self::File(region) => region.read(),
        }
    }
}

impl Default for Records {
    fn default() -> Self {
        Self::Memory(Bytes::new())
    }
}

impl From<Bytes> for Records {
    fn from(bytes: Bytes) -> Self {
        Self::Memory(bytes)
    }
}

/// An encoded request or response, without the four bytes of its size.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Frame {
    pub parts: Vec<Records>,
}

impl Frame {
    pub fn len(&self) -> usize {
        self.parts.iter().map(Records::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The frame in one piece, with its file regions read.
    pub fn into_bytes(mut self) -> io::Result<Bytes> {
        if self.parts.len() <= 1 {
            return self.parts.pop().unwrap_or_default().into_bytes();
        }
        let mut whole = Vec::with_capacity(self.len());
        for part in self.parts {
            whole.extend_from_slice(&part.into_bytes()?);
        }
        Ok(whole.into())
    }
}

impl From<Bytes> for Frame {
    fn from(bytes: Bytes) -> Self {
        Self { parts: vec![bytes.into()] }
    }
}
