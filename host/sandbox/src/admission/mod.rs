//! From untrusted bytes to native code: size, compiling under limits, and the contract.

pub mod cache;
pub mod compiler;
pub mod contract;

use sha2::{Digest, Sha256};
use trimtab_core::{Bytes, Span};
use wasmparser::Parser;
use wasmtime::Engine;
use wasmtime::component::Component;

pub const MAX_POLICY_SIZE: Bytes = Bytes::mib(32);

#[derive(Debug, thiserror::Error)]
pub enum AdmissionError {
    #[error("it is {}, over the limit of {MAX_POLICY_SIZE} for a policy", .0.rounded())]
    TooLarge(Bytes),
    #[error(
        "it is not WebAssembly: a policy is a .wasm component, not source code, text or an archive"
    )]
    NotWasm,
    #[error(
        "it is a core WebAssembly module, not a component: build it with `trimtab build`, or wrap it with `wasm-tools component new`"
    )]
    CoreModule,
    #[error(
        "it is not a valid component (is it cut short, or does it use threads, GC or exceptions?): {0}"
    )]
    Invalid(String),
    #[error("compiling it took more than {0}")]
    CompileTime(Span),
    #[error("compiling it needed more than {0} of memory, or crashed the compiler")]
    CompileMemory(Bytes),
    #[error("it is too large to instantiate: {0}")]
    Unloadable(String),
    #[error("it does not fit the contract trimtab:policy@1.0.0: {0}")]
    Contract(String),
    /// The host's failure, not the policy's.
    #[error("the compiler could not be run: {0}")]
    Compiler(#[from] std::io::Error),
}

/// What names a version of a policy.
pub fn digest(wasm: &[u8]) -> String {
    hex::encode(Sha256::digest(wasm))
}

/// The checks that cost nothing.
pub fn check_envelope(wasm: &[u8]) -> Result<(), AdmissionError> {
    if Bytes::of(wasm.len()) > MAX_POLICY_SIZE {
        Err(AdmissionError::TooLarge(Bytes::of(wasm.len())))
    } else if Parser::is_core_wasm(wasm) {
        Err(AdmissionError::CoreModule)
    } else if Parser::is_component(wasm) {
        Ok(())
    } else {
        Err(AdmissionError::NotWasm)
    }
}

/// Machine code that our own compiler made. It runs unchecked, so only this module's compiler and
/// cache can make one: never an upload.
pub struct NativeCode(Vec<u8>);

impl NativeCode {
    #[expect(unsafe_code, reason = "wasmtime cannot check machine code")]
    pub fn load(&self, engine: &Engine) -> Result<Component, AdmissionError> {
        // SAFETY: the bytes are the output of `Engine::precompile_component`, straight from the
        // compiler, or from a folder that only this user can write, with their checksum verified.
        unsafe { Component::deserialize(engine, &self.0) }
            .map_err(|error| AdmissionError::Unloadable(format!("{error:#}")))
    }
}
