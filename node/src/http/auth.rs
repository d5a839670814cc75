//! Who may POST. It is decided from the headers, before any of the body is read.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use subtle::ConstantTimeEq;

use super::error_response::ErrorResponse;
use super::settings::HttpSettings;

pub(super) fn authorize(
    settings: &HttpSettings,
    is_loopback: bool,
    headers: &HeaderMap,
) -> Result<(), ErrorResponse> {
    let text = |name: HeaderName| headers.get(name).map(|it| it.to_str().unwrap_or_default());
    let refuse = |status, why: &str| Err(ErrorResponse(status, why.to_owned()));
    if let Some(token) = &settings.token {
        let given = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        if !given.is_some_and(|(_, given)| given.trim().as_bytes().ct_eq(token.as_bytes()).into()) {
            return refuse(StatusCode::UNAUTHORIZED, "this needs the node's bearer token");
        }
    } else if !is_loopback && !settings.allow_posts_without_token {
        let why = "off loopback, POST needs a bearer token, and airside.http.token is not set";
        return refuse(StatusCode::UNAUTHORIZED, why);
    } else if text(header::ORIGIN).is_some_and(|origin| !is_own(origin, text(header::HOST))) {
        return refuse(StatusCode::FORBIDDEN, "a page from another origin may not POST here");
    }
    let length = text(header::CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok());
    if length.is_some_and(|length| length > settings.max_body as u64) {
        return Err(too_large(settings));
    }
    Ok(())
}

pub(super) fn too_large(settings: &HttpSettings) -> ErrorResponse {
    let why = format!("the body is over airside.http.max-body-size, {} bytes", settings.max_body);
    ErrorResponse(StatusCode::PAYLOAD_TOO_LARGE, why)
}

/// Whether a browser has this request from the node's own page. A DNS name proves nothing, because
/// its owner can point it at this machine once the page has loaded.
fn is_own(origin: &str, host: Option<&str>) -> bool {
    let is_fixed = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok()
    };
    host.is_some_and(|host| {
        origin.strip_prefix("http://") == Some(host) && host.parse().is_ok_and(is_fixed)
    })
}
