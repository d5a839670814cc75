//! The numbers that stand for codecs and reasons. Each is its place in a table.

use airside_core::internal::delivery::DeliveryError;
use airside_core::{Codec, ErrorKind, StopReason};

use super::FrameHeader;

/// A longer explanation is cut off.
const MAX_DETAIL: usize = 4096;

const CODECS: [Codec; 2] = [Codec::Bincode, Codec::Cbor];

const REASONS: [ErrorKind; 14] = [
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
];

fn code<T: PartialEq>(table: &[T], value: &T) -> u8 {
    table.iter().position(|known| known == value).unwrap_or_default() as u8
}

fn clipped(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_DETAIL)].to_owned()
}

pub(crate) fn codec_code(codec: Codec) -> u8 {
    code(&CODECS, &codec)
}

pub(crate) fn codec_of(code: u8) -> Result<Codec, DeliveryError> {
    let unknown =
        || DeliveryError::before_delivery(ErrorKind::Decode).because("the codec is unknown");
    CODECS.get(usize::from(code)).copied().ok_or_else(unknown)
}

pub(crate) fn failed(ask: u64, error: &DeliveryError) -> FrameHeader {
    let detail = clipped(error.detail.as_deref().unwrap_or_default());
    let reason = code(&REASONS, &error.kind);
    FrameHeader::Failed { ask, reason, maybe_delivered: error.maybe_delivered, detail }
}

pub(crate) fn error_of(reason: u8, maybe_delivered: bool, detail: String) -> DeliveryError {
    let kind = REASONS.get(usize::from(reason)).copied().unwrap_or(ErrorKind::Unknown);
    DeliveryError { kind, maybe_delivered, detail: (!detail.is_empty()).then(|| detail.into()) }
}

pub(crate) fn terminated(target: u64, reason: &StopReason) -> FrameHeader {
    let (reason, cause) = match reason {
        StopReason::Killed => (1, ""),
        StopReason::Failed(cause) => (2, cause.as_str()),
        StopReason::NodeLost => (3, ""),
        _ => (0, ""),
    };
    FrameHeader::Terminated { target, reason, cause: clipped(cause) }
}

pub(crate) fn stop_reason_of(reason: u8, cause: String) -> StopReason {
    match reason {
        1 => StopReason::Killed,
        2 => StopReason::Failed(cause),
        3 => StopReason::NodeLost,
        _ => StopReason::Stopped,
    }
}
