//! How each type that can be a message's field is read and written.

use bytes::Bytes;

use crate::{
    BrokerEpoch, DecodeError, ErrorCode, LeaderEpoch, NodeId, Offset, ProducerId, Reader, Records, Uuid, Writer,
};

/// A value with one encoding for each version.
pub trait Field: Sized {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError>;
    fn write(&self, writer: &mut Writer);
}

/// A value that can be null. The provided methods are those of a structure, which a marker byte precedes (KIP-893).
pub trait Nullable: Field {
    fn read_nullable(reader: &mut Reader, tagged: bool) -> Result<Option<Self>, DecodeError> {
        let present = if tagged { reader.unsigned_varint()? > 0 } else { i8::read(reader)? >= 0 };
        present.then(|| Self::read(reader)).transpose()
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer, tagged: bool) {
        match value {
            Some(value) => {
                1i8.write(writer);
                value.write(writer);
            }
            None => (if tagged { 0i8 } else { -1 }).write(writer),
        }
    }
}

macro_rules! big_endian {
    ($($number:ty),*) => {$(
        impl Field for $number {
            #[inline]
            fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
                reader.fixed().map(Self::from_be_bytes)
            }
            #[inline]
            fn write(&self, writer: &mut Writer) {
                writer.put(&self.to_be_bytes());
            }
        }
    )*};
}
big_endian!(i8, i16, u16, i32, u32, i64, u128, f64);

macro_rules! wrapped {
    ($($name:ident),*) => {$(
        impl Field for $name {
            #[inline]
            fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
                Field::read(reader).map(Self)
            }
            #[inline]
            fn write(&self, writer: &mut Writer) {
                self.0.write(writer);
            }
        }
    )*};
}
wrapped!(BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset, ProducerId, Uuid);

impl Field for bool {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        Ok(i8::read(reader)? != 0)
    }
    fn write(&self, writer: &mut Writer) {
        i8::from(*self).write(writer);
    }
}

/// For the types whose null is a special length: the plain form is the nullable one, with null refused.
macro_rules! length_prefixed {
    ($(impl$(<$element:ident>)? for $type:ty;)*) => {$(
        impl$(<$element: Field>)? Field for $type {
            fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
                Self::read_nullable(reader, false)?.ok_or(DecodeError::UnexpectedNull)
            }
            fn write(&self, writer: &mut Writer) {
                Self::write_nullable(Some(self), writer, false);
            }
        }
    )*};
}
length_prefixed! {
    impl for String;
    impl for Bytes;
    impl for Records;
    impl<T> for Vec<T>;
}

impl Nullable for String {
    fn read_nullable(reader: &mut Reader, _: bool) -> Result<Option<Self>, DecodeError> {
        reader.short_length()?.map(|len| reader.text(len)).transpose()
    }

    /// An error message that quotes a request can outgrow the protocol's limit, and is then cut short.
    fn write_nullable(value: Option<&Self>, writer: &mut Writer, _: bool) {
        let text = value.map(|text| &text[..text.floor_char_boundary(i16::MAX as usize)]);
        writer.short_length(text.map(str::len));
        writer.put(text.unwrap_or_default().as_bytes());
    }
}

impl Nullable for Bytes {
    /// Copies, since these bytes may be kept for long, and a shared slice would keep a whole socket buffer alive.
    fn read_nullable(reader: &mut Reader, _: bool) -> Result<Option<Self>, DecodeError> {
        reader.length()?.map(|len| Ok(Self::copy_from_slice(&reader.take(len)?))).transpose()
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer, _: bool) {
        writer.length(value.map(Self::len));
        writer.put(value.map_or(&[], |bytes| bytes));
    }
}

impl Nullable for Records {
    fn read_nullable(reader: &mut Reader, _: bool) -> Result<Option<Self>, DecodeError> {
        reader.length()?.map(|len| reader.take(len).map(Self::Memory)).transpose()
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer, _: bool) {
        writer.length(value.map(Self::len));
        if let Some(records) = value {
            writer.attach(records);
        }
    }
}

impl<T: Field> Nullable for Vec<T> {
    fn read_nullable(reader: &mut Reader, _: bool) -> Result<Option<Self>, DecodeError> {
        let Some(count) = reader.length()? else { return Ok(None) };
        reader.reserve(count, size_of::<T>())?;
        let mut elements = Self::with_capacity(count);
        for _ in 0..count {
            elements.push(T::read(reader)?);
        }
        Ok(Some(elements))
    }

    fn write_nullable(value: Option<&Self>, writer: &mut Writer, _: bool) {
        writer.length(value.map(Self::len));
        for element in value.map_or(&[][..], Self::as_slice) {
            element.write(writer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: Field>(bytes: impl Into<Bytes>, flexible: bool) -> Result<T, DecodeError> {
        let mut reader = Reader::new(bytes.into());
        reader.flexible = flexible;
        T::read(&mut reader)
    }

    #[test]
    fn a_claimed_length_allocates_nothing() {
        let error = read::<Vec<i64>>(&b"\x7f\xff\xff\xff\0"[..], false).unwrap_err();
        assert_eq!(error, DecodeError::Truncated { needed: i32::MAX as usize, remaining: 1 });
    }

    #[test]
    fn tiny_elements_cannot_take_unbounded_memory() {
        let count = 12_000_000;
        let mut writer = Writer::new();
        writer.unsigned_varint(count + 1);
        writer.put(&vec![1; count as usize]);
        assert_eq!(read::<Vec<String>>(writer.into_bytes(), true), Err(DecodeError::TooManyElements));
    }

    #[test]
    fn null_is_refused_where_it_is_not_allowed() {
        assert_eq!(read::<String>(&b"\xff\xff"[..], false), Err(DecodeError::UnexpectedNull));
        assert_eq!(read::<String>(&b"\0"[..], true), Err(DecodeError::UnexpectedNull));
    }

    #[test]
    fn an_overlong_string_is_cut_between_characters() {
        let mut writer = Writer::new();
        "é".repeat(20_000).write(&mut writer);
        assert_eq!(read::<String>(writer.into_bytes(), false), Ok("é".repeat(16_383)));
    }
}
