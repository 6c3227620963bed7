use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use crate::tool::Missing;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Manifest(#[from] trimtab_input::InputError),
    #[error("{} has no trimtab.yaml, so it is not a policy project; `trimtab new` makes one", .0.display())]
    NotAProject(PathBuf),
    #[error(
        "`{0}` cannot name a policy: begin with a letter, and use up to 64 letters, digits, `-` and `_`"
    )]
    BadName(String),
    #[error("{} already exists, and is not an empty folder: choose another name", .0.display())]
    Exists(PathBuf),
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{}", .0.iter().map(Missing::to_string).collect::<Vec<_>>().join("\n"))]
    Tools(Vec<Missing>),
    #[error("cannot start {program}: {cause}")]
    Start { program: String, cause: io::Error },
    /// The program has shown its own errors.
    #[error("{program} failed ({status})")]
    Failed { program: String, status: ExitStatus },
    /// A mistake in the author's code or project, in words for the author.
    #[error("{0}")]
    Source(String),
    #[error("the module cannot be made into a policy: {0}")]
    Wrap(String),
}

impl Error {
    /// For `map_err`: `Error::file("read", &path)`.
    pub fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_owned();
        move |cause| Self::File { action, path, cause }
    }

    /// Whether the toolchain ran, and the policy is at fault.
    pub fn is_in_the_policy(&self) -> bool {
        matches!(self, Self::Failed { .. } | Self::Source(_) | Self::Wrap(_))
    }
}
