//! The wire codes of codecs, error kinds and stop reasons.
//!
//! The code of a codec or an error kind is its index in a table, so the order of each table is wire
//! format.

use airside_core::internal::delivery::DeliveryError;
use airside_core::{Codec, ErrorKind, StopReason};

use super::FrameHeader;

/// The detail of an error and the cause of a failure are truncated to this many bytes.
const MAX_DETAIL: usize = 4096;

const CODECS: [Codec; 2] = [Codec::Bincode, Codec::Cbor];

const ERROR_KINDS: [ErrorKind; 17] = [
    ErrorKind::Unknown,
    ErrorKind::Full,
    ErrorKind::Stopped,
    ErrorKind::NoRoutees,
    ErrorKind::Unroutable,
    ErrorKind::Unreachable,
    ErrorKind::TooLarge,
    ErrorKind::Encode,
    ErrorKind::Decode,
    ErrorKind::Failed,
    ErrorKind::ReplyDropped,
    ErrorKind::Timeout,
    ErrorKind::SelfAsk,
    ErrorKind::NotFound,
    ErrorKind::AlreadyApplied,
    ErrorKind::KeyReused,
    ErrorKind::Storage,
];

/// Returns the index of `value` in `table`, or 0 if the table does not have it.
fn code<T: PartialEq>(table: &[T], value: &T) -> u8 {
    table.iter().position(|known| known == value).unwrap_or_default() as u8
}

fn truncated(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_DETAIL)].to_owned()
}

/// Returns the wire code of `codec`.
pub fn codec_code(codec: Codec) -> u8 {
    code(&CODECS, &codec)
}

/// Returns the codec that has the wire code `code`.
pub fn codec_of(code: u8) -> Result<Codec, DeliveryError> {
    let unknown =
        || DeliveryError::before_delivery(ErrorKind::Decode).because("the codec is unknown");
    CODECS.get(usize::from(code)).copied().ok_or_else(unknown)
}

/// Builds the `Failed` header that reports `error` for the peer's ask.
pub(crate) fn failed_header(ask: u64, error: &DeliveryError) -> FrameHeader {
    let detail = truncated(error.detail.as_deref().unwrap_or_default());
    let reason = code(&ERROR_KINDS, &error.kind);
    FrameHeader::Failed { ask, reason, maybe_delivered: error.maybe_delivered, detail }
}

/// Converts the fields of a `Failed` header to an error.
pub(crate) fn error_of(reason: u8, maybe_delivered: bool, detail: String) -> DeliveryError {
    let kind = ERROR_KINDS.get(usize::from(reason)).copied().unwrap_or(ErrorKind::Unknown);
    DeliveryError { kind, maybe_delivered, detail: (!detail.is_empty()).then(|| detail.into()) }
}

/// Builds the `Terminated` header for an actor that has stopped.
pub(crate) fn terminated_header(target: u64, reason: &StopReason) -> FrameHeader {
    let (reason, cause) = match reason {
        StopReason::Killed => (1, ""),
        StopReason::Failed(cause) => (2, cause.as_str()),
        StopReason::NodeLost => (3, ""),
        _ => (0, ""),
    };
    FrameHeader::Terminated { target, reason, cause: truncated(cause) }
}

/// Converts the fields of a `Terminated` header to a stop reason.
pub(crate) fn stop_reason_of(reason: u8, cause: String) -> StopReason {
    match reason {
        1 => StopReason::Killed,
        2 => StopReason::Failed(cause),
        3 => StopReason::NodeLost,
        _ => StopReason::Stopped,
    }
}
