//! Writes the protocol's primitives, and attaches large payloads without copying them.

use bytes::{BufMut, Bytes, BytesMut};

use crate::{Frame, Records, UnknownTag};

/// Below this size a copy costs less than one more element of a vectored write.
const ATTACH_FROM_BYTES: usize = 2048;

/// Builds one message, at one version.
#[derive(Debug, Default)]
pub struct Writer {
    parts: Vec<Records>,
    tail: BytesMut,
    pub version: i16,
    /// Whether lengths are compact and structures end in tagged fields (KIP-482).
    pub flexible: bool,
}

impl Writer {
    /// A writer at version 0, which is not flexible.
    pub fn new() -> Self {
        Self { tail: BytesMut::with_capacity(128), ..Self::default() }
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
    }

    pub fn unsigned_varint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.tail.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.tail.put_u8(value as u8);
    }

    /// The length of a string, which the caller has kept within 32767, or null.
    pub(crate) fn short_length(&mut self, len: Option<usize>) {
        if self.flexible { self.length(len) } else { self.put(&len.map_or(-1, |len| len as i16).to_be_bytes()) }
    }

    /// The length of an array or of bytes, or null.
    pub(crate) fn length(&mut self, len: Option<usize>) {
        if self.flexible {
            self.unsigned_varint(len.map_or(0, |len| len as u32 + 1));
        } else {
            self.put(&len.map_or(-1, |len| len as i32).to_be_bytes());
        }
    }

    pub(crate) fn attach(&mut self, records: &Records) {
        match records {
            Records::Memory(bytes) if bytes.len() < ATTACH_FROM_BYTES => self.put(bytes),
            Records::File(region) if region.len == 0 => {}
            _ => {
                self.close_tail();
                self.parts.push(records.clone());
            }
        }
    }

    fn close_tail(&mut self) {
        if !self.tail.is_empty() {
            self.parts.push(self.tail.split().freeze().into());
        }
    }

    /// Encodes one tagged field, for [`Writer::tagged_fields`].
    pub fn tagged_field(&self, tag: u32, write: &dyn Fn(&mut Self)) -> UnknownTag {
        let mut field = Self { version: self.version, flexible: true, ..Self::default() };
        write(&mut field);
        UnknownTag { tag, data: field.into_bytes().into() }
    }

    /// Ends a structure with its tagged fields, in the ascending order that readers demand.
    pub fn tagged_fields(&mut self, known: &[UnknownTag], unknown: &[UnknownTag]) {
        let mut fields: Vec<_> = known.iter().chain(unknown).collect();
        fields.sort_by_key(|field| field.tag);
        fields.dedup_by_key(|field| field.tag);
        self.unsigned_varint(fields.len() as u32);
        for field in fields {
            self.unsigned_varint(field.tag);
            self.unsigned_varint(field.data.len() as u32);
            self.put(&field.data);
        }
    }

    pub fn into_frame(mut self) -> Frame {
        if !self.tail.is_empty() {
            self.parts.push(self.tail.freeze().into());
        }
        Frame { parts: self.parts }
    }

    /// The message in one piece. One that holds a file region must leave through [`Writer::into_frame`].
    pub fn into_bytes(self) -> Bytes {
        let frame = self.into_frame();
        assert!(frame.parts.iter().all(|part| matches!(part, Records::Memory(_))), "a file region needs a frame");
        frame.into_bytes().expect("bytes in memory can always be read")
    }
}
