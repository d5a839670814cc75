//! Error responses.

use airside_cluster::{TopicError, TopicErrorKind};
use airside_core::{AskError, ErrorKind};
use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

/// An HTTP error, whose body is `{"error": message}`.
pub(crate) struct ErrorResponse {
    pub(super) status: StatusCode,
    pub(super) message: String,
    closes_connection: bool,
}

impl ErrorResponse {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), closes_connection: false }
    }

    pub(super) fn bad_body(error: serde_json::Error) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("the body is not valid: {error}"))
    }

    /// Refuses a request whose body may be unread, so the connection cannot carry another request.
    pub(super) fn overloaded(message: String) -> Self {
        Self { status: StatusCode::SERVICE_UNAVAILABLE, message, closes_connection: true }
    }
}

/// The status tells a client whether it may retry.
impl From<AskError> for ErrorResponse {
    fn from(error: AskError) -> Self {
        let status = match (error.maybe_delivered(), error.kind()) {
            (_, ErrorKind::KeyReused) => StatusCode::UNPROCESSABLE_ENTITY,
            (_, ErrorKind::AlreadyApplied) => StatusCode::CONFLICT,
            (false, ErrorKind::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            (false, _) => StatusCode::SERVICE_UNAVAILABLE,
            (true, ErrorKind::Failed | ErrorKind::ReplyDropped) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            (true, _) => StatusCode::GATEWAY_TIMEOUT,
        };
        Self::new(status, error.to_string())
    }
}

impl From<PathRejection> for ErrorResponse {
    fn from(rejection: PathRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl From<TopicError> for ErrorResponse {
    fn from(error: TopicError) -> Self {
        let status = match error.kind() {
            TopicErrorKind::InvalidName => StatusCode::BAD_REQUEST,
            TopicErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            TopicErrorKind::LimitReached | TopicErrorKind::Stopped => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        let body = Json(serde_json::json!({ "error": self.message }));
        let mut response = (self.status, body).into_response();
        let headers = response.headers_mut();
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        if self.closes_connection {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}
