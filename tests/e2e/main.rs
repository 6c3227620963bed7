//! Trimtab against real systems: a module a suite. Every test is ignored, and is run by
//! `cargo xtask e2e`, whose table of suites says what to install for it.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod namespace;
#[path = "../support/mod.rs"]
mod support;
mod wait;

mod api;
mod built_ins;
mod clock;
mod dashboard;
mod failover;
mod faults;
mod gce;
mod keda;
mod kubernetes;
#[path = "kubernetes/bench.rs"]
mod kubernetes_bench;
mod languages;
mod node_pools;
mod oci;
mod postgres;
mod prometheus;
mod ray;
