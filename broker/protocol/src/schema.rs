//! Turns the tables of `generated`, one line a field, into structures with their readers and writers.

/// A structure. A field gives its type, its default where that is not the type's, the versions that have it, and
/// those in which it can be null.
macro_rules! structure {
    ($name:ident {
        $($field:ident: $type:ty $(= $default:expr)?, in ($versions:pat) $(, null ($null:pat))?;)*
        $(#$tag:literal $t_field:ident: $t_type:ty $(= $t_default:expr)?, in ($t_versions:pat) $(, null ($t_null:pat))?;)*
    }) => {
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name {
            $(pub $field: $type,)*
            $(pub $t_field: $t_type,)*
            pub unknown_tags: Vec<UnknownTag>,
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    $($field: structure!(@default $type $(, $default)?),)*
                    $($t_field: structure!(@default $t_type $(, $t_default)?),)*
                    unknown_tags: Vec::new(),
                }
            }
        }

        impl Nullable for $name {}

        impl Field for $name {
            fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
                let mut this = Self::default();
                $(if let $versions = reader.version {
                    this.$field = structure!(@read reader, false $(, $null)?)?;
                })*
                if reader.flexible {
                    this.unknown_tags = reader.tagged_fields(&mut |_tag, _reader| {
                        $(if let ($tag, $t_versions) = (_tag, _reader.version) {
                            this.$t_field = structure!(@read _reader, true $(, $t_null)?)?;
                            return Ok(true);
                        })*
                        Ok(false)
                    })?;
                }
                Ok(this)
            }

            fn write(&self, writer: &mut Writer) {
                $(if let $versions = writer.version {
                    structure!(@write writer, self.$field, false $(, $null)?);
                })*
                if writer.flexible {
                    let mut _known = Vec::new();
                    $(
                        let default: $t_type = structure!(@default $t_type $(, $t_default)?);
                        if matches!(writer.version, $t_versions) && self.$t_field != default {
                            _known.push(writer.tagged_field($tag, &|field| {
                                structure!(@write field, self.$t_field, true $(, $t_null)?)
                            }));
                        }
                    )*
                    writer.tagged_fields(&_known, &self.unknown_tags);
                }
            }
        }

        impl crate::ToTree for $name {
            // Inline, so that it is compiled only for the few structures that a tool shows.
            #[inline]
            fn to_tree(&self, _version: i16) -> crate::Tree {
                let mut _fields = Vec::new();
                $(if let $versions = _version {
                    _fields.push((stringify!($field), crate::ToTree::to_tree(&self.$field, _version)));
                })*
                $(
                    let default: $t_type = structure!(@default $t_type $(, $t_default)?);
                    if matches!(_version, $t_versions) && self.$t_field != default {
                        _fields.push((stringify!($t_field), crate::ToTree::to_tree(&self.$t_field, _version)));
                    }
                )*
                crate::Tree::Fields(_fields)
            }
        }

        impl crate::sample::Sample for $name {
            fn sample(_source: &mut impl crate::Source, _version: i16) -> Self {
                Self {
                    $($field: structure!(@sample _source, _version, $versions, $type $(, $default)?),)*
                    $($t_field: structure!(@sample _source, _version, $t_versions, $t_type $(, $t_default)?),)*
                    unknown_tags: Vec::new(),
                }
            }
        }
    };
    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty, $default:expr) => { $default };
    (@read $reader:ident, $tagged:literal) => { Field::read($reader) };
    (@read $reader:ident, $tagged:literal, $null:pat) => {
        crate::schema::read_optional($reader, matches!($reader.version, $null), $tagged)
    };
    (@write $writer:ident, $value:expr, $tagged:literal) => { $value.write($writer) };
    (@write $writer:ident, $value:expr, $tagged:literal, $null:pat) => {
        crate::schema::write_optional($value.as_ref(), $writer, matches!($writer.version, $null), $tagged)
    };
    (@sample $source:ident, $version:ident, $versions:pat, $type:ty $(, $default:expr)?) => {
        if let $versions = $version {
            crate::sample::Sample::sample($source, $version)
        } else {
            structure!(@default $type $(, $default)?)
        }
    };
}

/// A structure that stands by itself, with its versions and the first flexible one.
macro_rules! message {
    ($name:ident, in $min:literal..=$max:literal $(, flexible $flexible:literal..)? $(, type $type:literal)?
        $(, with $throttle:ident)?) => {
        impl crate::Message for $name {
            const NAME: &'static str = stringify!($name);
            const VERSIONS: crate::Versions = crate::Versions { min: $min, max: $max };
            const FLEXIBLE_FROM: Option<i16> = message!(@option $($flexible)?);

            $(fn set_throttle_ms(&mut self, throttle_ms: i32) {
                self.$throttle = throttle_ms;
            }

            fn throttle_ms(&self) -> i32 {
                self.$throttle
            })?
        }

        $(impl crate::StoredRecord for $name {
            const TYPE: i16 = $type;
        })?

        #[cfg(test)]
        #[test]
        fn every_version_round_trips_and_refuses_truncation() {
            crate::sample::check::<$name>();
        }
    };
    (@option) => { None };
    (@option $value:literal) => { Some($value) };
}

/// The table of APIs.
macro_rules! apis {
    ($($key:literal $name:ident: $request:ident -> $response:ident;)*) => {
        /// An API that this crate has messages for.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(i16)]
        pub enum ApiKey {
            $($name = $key,)*
        }

        impl ApiKey {
            /// Every API, by ascending key.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn from_code(code: i16) -> Option<Self> {
                match code {
                    $($key => Some(Self::$name),)*
                    _ => None,
                }
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            /// The versions that Apache Kafka 4.4 serves.
            pub const fn versions(self) -> crate::Versions {
                match self {
                    $(Self::$name => <$request as crate::Message>::VERSIONS,)*
                }
            }

            /// The frame of a request whose fields come from `source`.
            pub fn sample_request(self, source: &mut impl crate::Source, version: i16) -> bytes::Bytes {
                use crate::sample::Sample;
                match self {
                    $(Self::$name => crate::encode_request(&$request::sample(source, version), version, 0, None),)*
                }
            }

            /// Whether requests at `version` are flexible (KIP-482).
            pub fn is_flexible(self, version: i16) -> bool {
                match self {
                    $(Self::$name => <$request as crate::Message>::is_flexible(version),)*
                }
            }
        }

        $(impl crate::Request for $request {
            const KEY: ApiKey = ApiKey::$name;
            type Response = $response;
        })*
    };
}

/// The table of the records in `__cluster_metadata`.
macro_rules! metadata_records {
    ($($type:literal $variant:ident: $record:ident;)*) => {
        /// Any record of the metadata log.
        #[derive(Debug, Clone, PartialEq)]
        pub enum MetadataRecord {
            $($variant($record),)*
        }

        impl MetadataRecord {
            /// The number that stands for this kind of record in the log.
            pub fn record_type(&self) -> i16 {
                match self {
                    $(Self::$variant(_) => $type,)*
                }
            }

            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => stringify!($record),)*
                }
            }

            pub(crate) fn write_body(&self, writer: &mut Writer, version: i16) {
                match self {
                    $(Self::$variant(record) => crate::Message::write_at(record, writer, version),)*
                }
            }

            pub(crate) fn read_body(reader: &mut Reader, record_type: u32, version: i16) -> Result<Self, DecodeError> {
                match record_type {
                    $($type => crate::Message::read_at(reader, version).map(Self::$variant),)*
                    _ => Err(DecodeError::UnknownType { what: "metadata record", id: record_type.into() }),
                }
            }
        }

        impl crate::ToTree for MetadataRecord {
            fn to_tree(&self, version: i16) -> crate::Tree {
                match self {
                    $(Self::$variant(record) => record.to_tree(version),)*
                }
            }
        }

        $(impl From<$record> for MetadataRecord {
            fn from(record: $record) -> Self {
                Self::$variant(record)
            }
        })*
    };
}

/// What the tables' expansions name.
pub(crate) mod prelude {
    pub(crate) use bytes::Bytes;
    pub(crate) use kraftd_wire::{
        BrokerEpoch, DecodeError, ErrorCode, Field, LeaderEpoch, NodeId, Nullable, Offset, ProducerId, Reader, Records,
        UnknownTag, Uuid, Writer,
    };
}

use prelude::{DecodeError, Nullable, Reader, Writer};

pub(crate) fn read_optional<T: Nullable>(
    reader: &mut Reader,
    nullable: bool,
    tagged: bool,
) -> Result<Option<T>, DecodeError> {
    if nullable { T::read_nullable(reader, tagged) } else { T::read(reader).map(Some) }
}

/// At a version that has no null, `None` is written as the empty value.
pub(crate) fn write_optional<T: Nullable + Default>(
    value: Option<&T>,
    writer: &mut Writer,
    nullable: bool,
    tagged: bool,
) {
    match value {
        _ if nullable => T::write_nullable(value, writer, tagged),
        Some(value) => value.write(writer),
        None => T::default().write(writer),
    }
}
