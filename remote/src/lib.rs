//! The QUIC transport of Airside; depend on the airside crate instead
