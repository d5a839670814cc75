//! Membership and cluster routers of Airside; depend on the airside crate instead
