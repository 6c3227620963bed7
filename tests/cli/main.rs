//! The `trimtab` binary, with nothing else installed.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod api;
mod authoring;
mod backup;
mod check;
mod client;
mod combined;
mod demo;
mod eval;
mod fuzz;
mod import;
mod node_mix;
mod oci;
mod profile;
mod recipes;
mod reference;
mod released;
mod replay;
mod scenarios;
mod serve;
mod simulate;
mod tune;
mod validate;
mod workloads;
