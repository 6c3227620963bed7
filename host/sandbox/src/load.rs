//! Finding a policy by what people call it: a built-in's name, a file, or a policy's folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use trimtab_core::text::list;
use trimtab_input::InputError;

use crate::{AdmissionError, MAX_POLICY_SIZE, Sandbox, WasmPolicy, builtin};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("there is no built-in policy or file `{reference}`; {hint}")]
    Unknown { reference: String, hint: String },
    #[error(transparent)]
    Read(#[from] InputError),
    #[error("the policy `{reference}` was refused: {why}")]
    Refused { reference: String, why: AdmissionError },
}

/// The file that a reference names, if it is not a built-in's.
pub fn policy_file(reference: &str, folder: &Path) -> PathBuf {
    let path = folder.join(reference);
    if path.is_dir() { path.join("policy.wasm") } else { path }
}

/// The bytes of the policy. A path is relative to `folder`.
pub fn read(reference: &str, folder: &Path) -> Result<Vec<u8>, LoadError> {
    if let Some(wasm) = builtin::get(reference) {
        return Ok(wasm.to_vec());
    }
    let file = policy_file(reference, folder);
    if !folder.join(reference).exists() && !reference.contains(['/', '.']) {
        let names: Vec<_> = builtin::names().collect();
        let hint = match trimtab_input::nearest(reference, names.iter().copied()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("the built-ins are {}", list(names)),
        };
        return Err(LoadError::Unknown { reference: reference.into(), hint });
    }
    Ok(trimtab_input::read_bytes(file, MAX_POLICY_SIZE.0)?)
}

impl Sandbox {
    /// Reads and admits a policy.
    pub fn load(&self, reference: &str, folder: &Path) -> Result<Arc<WasmPolicy>, LoadError> {
        self.admit(reference, &read(reference, folder)?)
            .map_err(|why| LoadError::Refused { reference: reference.into(), why })
    }
}
