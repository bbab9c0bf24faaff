//! The head that every object begins with: its kind, the format's version, and a checksum.

use bytes::BufMut;
use kraftd_wire::batch::crc32c;

use crate::Error;

const VERSION: u16 = 1;
/// The kind, the version, the body's length and its checksum, and the checksum of those four.
pub const HEAD_BYTES: usize = 18;

pub type Kind = [u8; 4];

pub fn seal(kind: Kind, body: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.put_slice(&kind);
    out.put_u16(VERSION);
    out.put_u32(u32::try_from(body.len()).expect("a body is far below 4 GiB"));
    out.put_u32(crc32c(body));
    out.put_u32(crc32c(&out[start..]));
    out.put_slice(body);
}

/// Where the body ends, from the first bytes of an object.
pub fn body_end(kind: Kind, key: &str, bytes: &[u8]) -> Result<usize, Error> {
    let head: &[u8; HEAD_BYTES] = bytes.first_chunk().ok_or_else(|| Error::damaged(key, "it ends in its head"))?;
    if number_at(head, 14) != crc32c(&head[..14]) || !head.starts_with(&kind) {
        return Err(Error::damaged(key, "its head does not match its checksum"));
    }
    match u16::from_be_bytes([head[4], head[5]]) {
        VERSION => Ok(HEAD_BYTES + number_at(head, 6) as usize),
        version => Err(Error::TooNew { key: key.to_owned(), version }),
    }
}

/// The body, once it is checked.
pub fn open<'a>(kind: Kind, key: &str, bytes: &'a [u8]) -> Result<&'a [u8], Error> {
    let body =
        bytes.get(HEAD_BYTES..body_end(kind, key, bytes)?).ok_or_else(|| Error::damaged(key, "it is cut short"))?;
    if crc32c(body) != number_at(bytes, 10) {
        return Err(Error::damaged(key, "it does not match its checksum"));
    }
    Ok(body)
}

fn number_at(head: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(*head[at..].first_chunk().expect("the field lies inside the head"))
}
