//! The system calls that only Linux has, and what other systems do in their place.

#[cfg(target_os = "linux")]
pub use linux::{SEND_FLAGS, cork, read_if_cached, try_send_file};
#[cfg(not(target_os = "linux"))]
pub use portable::{SEND_FLAGS, cork, read_if_cached, try_send_file};

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{self, IoSliceMut};

    use kraftd_wire::FileRegion;
    use rustix::io::{Errno, ReadWriteFlags, preadv2};
    use rustix::net::SendFlags;
    use tokio::io::Interest;
    use tokio::net::TcpStream;

    pub const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;

    pub fn cork(socket: &TcpStream, is_corked: bool) -> io::Result<()> {
        Ok(rustix::net::sockopt::set_tcp_cork(socket, is_corked)?)
    }

    /// Whether the page cache could fill `buffer` from the region's start. `None` if the file system cannot tell, or the
    /// read has failed.
    pub fn read_if_cached(region: &FileRegion, buffer: &mut [u8]) -> Option<bool> {
        let wanted = buffer.len();
        let file = region.open().ok()?;
        match preadv2(file.descriptor()?, &mut [IoSliceMut::new(buffer)], region.position, ReadWriteFlags::NOWAIT) {
            Ok(read) => Some(read == wanted),
            Err(Errno::AGAIN) => Some(false),
            Err(_) => None,
        }
    }

    /// Sends as much of the region as the socket takes without waiting.
    pub fn try_send_file(socket: &TcpStream, region: &FileRegion) -> io::Result<usize> {
        let file = region.open()?;
        let file = file.descriptor().ok_or_else(|| io::Error::other("the records are not in a real file"))?;
        let mut position = region.position;
        socket.try_io(Interest::WRITABLE, || Ok(rustix::fs::sendfile(socket, file, Some(&mut position), region.len)?))
    }
}

/// Enough for `kraftd dev` on macOS: it copies what it sends, and takes every file to be in memory.
#[cfg(not(target_os = "linux"))]
mod portable {
    use std::io;

    use kraftd_wire::FileRegion;
    use rustix::net::SendFlags;
    use tokio::net::TcpStream;

    /// What the socket does not take of a chunk is read again, so chunks are small.
    const CHUNK_BYTES: usize = 64 << 10;

    /// A Rust program ignores SIGPIPE from its start.
    pub const SEND_FLAGS: SendFlags = SendFlags::empty();

    pub fn cork(_: &TcpStream, _: bool) -> io::Result<()> {
        Ok(())
    }

    pub fn read_if_cached(_: &FileRegion, _: &mut [u8]) -> Option<bool> {
        None
    }

    pub fn try_send_file(socket: &TcpStream, region: &FileRegion) -> io::Result<usize> {
        let chunk = FileRegion { len: region.len.min(CHUNK_BYTES), ..region.clone() };
        socket.try_write(&chunk.read()?)
    }
}
