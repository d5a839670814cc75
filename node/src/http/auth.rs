//! Decides who may POST, and who may read payloads. It uses only the headers, so that no body is read
//! before the decision.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use subtle::ConstantTimeEq;

use super::error_response::ErrorResponse;
use super::settings::HttpSettings;

/// Checks a POST's token or origin, and its declared length.
pub(super) fn authorize(
    settings: &HttpSettings,
    is_loopback: bool,
    headers: &HeaderMap,
) -> Result<(), ErrorResponse> {
    let header_text =
        |name: HeaderName| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    if let Some(token) = &settings.token {
        if !header_text(header::AUTHORIZATION).is_some_and(|value| has_token(value, token)) {
            let message = "this needs the node's bearer token";
            return Err(ErrorResponse::new(StatusCode::UNAUTHORIZED, message));
        }
    } else if !is_loopback && !settings.allow_posts_without_token {
        let message = "off loopback, this needs a bearer token, and airside.http.token is not set";
        return Err(ErrorResponse::new(StatusCode::UNAUTHORIZED, message));
    } else if let Some(origin) = header_text(header::ORIGIN)
        && !is_own_origin(origin, header_text(header::HOST))
    {
        let message = "a page from another origin may not use this route";
        return Err(ErrorResponse::new(StatusCode::FORBIDDEN, message));
    }
    let length = header_text(header::CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok());
    if length.is_some_and(|length| length > settings.max_body as u64) {
        return Err(too_large(settings));
    }
    Ok(())
}

/// Checks a GET whose response shows payloads or ids. It needs whatever a POST needs.
pub(super) fn authorize_private_get(
    settings: &HttpSettings,
    is_loopback: bool,
    headers: &HeaderMap,
) -> Result<(), ErrorResponse> {
    authorize(settings, is_loopback, headers)?;
    if settings.token.is_some() {
        return Ok(());
    }
    // A browser sends no `Origin` with an image's GET, nor with a GET after DNS rebinding.
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    if text("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none")) {
        let message = "a page from another origin may not use this route";
        return Err(ErrorResponse::new(StatusCode::FORBIDDEN, message));
    }
    let is_local_host = text("host").is_none_or(is_localhost_or_ip);
    if !is_local_host && !settings.allow_posts_without_token {
        let message = "without airside.http.token, the Host must be localhost or an IP address";
        return Err(ErrorResponse::new(StatusCode::FORBIDDEN, message));
    }
    Ok(())
}

pub(super) fn too_large(settings: &HttpSettings) -> ErrorResponse {
    let message =
        format!("the body is over airside.http.max-body-size, {} bytes", settings.max_body);
    ErrorResponse::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// Whether an `Authorization` header holds the bearer `token`. The comparison takes constant time.
fn has_token(authorization: &str, token: &str) -> bool {
    let Some((scheme, given)) = authorization.split_once(' ') else { return false };
    scheme.eq_ignore_ascii_case("bearer") && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
}

/// Whether a browser sent this request from the node's own page.
///
/// The host must be `localhost` or an IP address. The owner of any other DNS name could point it at
/// this machine after the page has loaded (DNS rebinding).
fn is_own_origin(origin: &str, host: Option<&str>) -> bool {
    let Some(host) = host else { return false };
    origin.strip_prefix("http://") == Some(host) && is_localhost_or_ip(host)
}

fn is_localhost_or_ip(host_and_port: &str) -> bool {
    host_and_port.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    })
}
