//! The headers of requests and responses, and whole frames made of a header and a body.

use std::fmt;

use bytes::Bytes;
use kraftd_wire::{DecodeError, Field, Frame, Nullable, Reader, Writer};

use crate::{ApiKey, Message, Request};

impl ApiKey {
    pub const fn code(self) -> i16 {
        self as i16
    }

    /// An ApiVersions response keeps the oldest header, so that a client of any age can read it.
    fn has_flexible_response_header(self, version: i16) -> bool {
        self != Self::ApiVersions && self.is_flexible(version)
    }
}

impl fmt::Display for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What every request starts with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestHeader {
    pub key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: Option<String>,
}

impl RequestHeader {
    /// Splits a request's frame into its header and its body.
    pub fn decode(frame: Bytes) -> Result<(Self, Bytes), DecodeError> {
        let mut reader = Reader::new(frame);
        let code = i16::read(&mut reader)?;
        let key = ApiKey::from_code(code).ok_or(DecodeError::UnknownType { what: "request", id: code.into() })?;
        let version = i16::read(&mut reader)?;
        let correlation_id = i32::read(&mut reader)?;
        let client_id = String::read_nullable(&mut reader, false)?;
        if key.is_flexible(version) {
            reader.tagged_fields(&mut |_, _| Ok(true))?;
        }
        Ok((Self { key, version, correlation_id, client_id }, reader.into_rest()))
    }
}

/// A request's frame: header and body, without the four bytes of its size.
pub fn encode_request<R: Request>(request: &R, version: i16, correlation_id: i32, client_id: Option<&str>) -> Bytes {
    let mut writer = Writer::new();
    R::KEY.code().write(&mut writer);
    version.write(&mut writer);
    correlation_id.write(&mut writer);
    String::write_nullable(client_id.map(str::to_owned).as_ref(), &mut writer, false);
    if R::is_flexible(version) {
        writer.tagged_fields(&[], &[]);
    }
    request.write_at(&mut writer, version);
    writer.into_bytes()
}

/// The frame of the response to a request of type `R`.
pub fn encode_response<R: Request>(response: &R::Response, version: i16, correlation_id: i32) -> Frame {
    let mut writer = Writer::new();
    correlation_id.write(&mut writer);
    if R::KEY.has_flexible_response_header(version) {
        writer.tagged_fields(&[], &[]);
    }
    response.write_at(&mut writer, version);
    writer.into_frame()
}

/// The correlation id and the body of the response to a request of type `R`.
pub fn decode_response<R: Request>(frame: Bytes, version: i16) -> Result<(i32, R::Response), DecodeError> {
    /// A node that lacks the ApiVersions version that it was sent says so at version 0.
    const UNSUPPORTED_VERSION: [u8; 2] = kraftd_wire::ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes();
    let refused = R::KEY == ApiKey::ApiVersions && frame.get(4..6) == Some(&UNSUPPORTED_VERSION);
    let mut reader = Reader::new(frame);
    let correlation_id = i32::read(&mut reader)?;
    if R::KEY.has_flexible_response_header(version) {
        reader.tagged_fields(&mut |_, _| Ok(true))?;
    }
    Ok((correlation_id, R::Response::read_at(&mut reader, if refused { 0 } else { version })?))
}
