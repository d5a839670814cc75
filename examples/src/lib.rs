//! Programs to copy
