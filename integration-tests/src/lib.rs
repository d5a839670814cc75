//! Airside's tests on simulated clusters and real processes
