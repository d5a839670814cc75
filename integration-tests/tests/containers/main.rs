//! The image, in Docker. These tests are ignored unless asked for:
//!
//!     docker/build-image && cargo test --workspace --test containers -- --ignored

mod compose;
mod containers;
mod failures;
