//! Error responses.

use airside_core::{AskError, ErrorKind};
use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

/// It is sent as `{"error": "..."}`.
pub(crate) struct ErrorResponse(pub(super) StatusCode, pub(super) String);

/// The status tells a client whether it may retry.
impl From<AskError> for ErrorResponse {
    fn from(error: AskError) -> Self {
        let status = match (error.maybe_delivered(), error.kind()) {
            (false, ErrorKind::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            (false, _) => StatusCode::SERVICE_UNAVAILABLE,
            (true, ErrorKind::Failed | ErrorKind::ReplyDropped) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            (true, _) => StatusCode::GATEWAY_TIMEOUT,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        let mut response = (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response();
        if self.0 == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
