//! Finds scenario files.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use trimtab_input::{ErrorKind, InputError};

const MAX_DEPTH: usize = 32;
const SKIPPED: [&str; 2] = ["target", "node_modules"];

/// Each of `paths` that is a file, and the scenario files under each that is a folder, in order and
/// once each. A folder without any is an error.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>, InputError> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        let error = |kind, message| InputError::new(kind, &path.display().to_string(), message);
        if path.is_dir() {
            // `.` has a name too, which may be `scenarios`.
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            search(path, real.ends_with("scenarios"), MAX_DEPTH, &mut files)?;
        } else if path.exists() {
            files.push(path.clone());
        } else {
            return Err(error(ErrorKind::NotFound, "no such file or folder"));
        }
        if files.len() == before {
            let message = "no scenarios here: looked for scenarios.yaml, *.scenario.yaml and \
                           scenarios/*.yaml";
            return Err(error(ErrorKind::NotFound, message));
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

/// Links to folders are not followed, so there are no cycles.
fn search(
    folder: &Path,
    any_yaml: bool,
    depth: usize,
    files: &mut Vec<PathBuf>,
) -> Result<(), InputError> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.map_err(|error| {
        let name = folder.display().to_string();
        InputError::new(ErrorKind::Unreadable, &name, format!("cannot list it: {error}"))
    })?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let path = entry.path();
        let path = path.strip_prefix(".").unwrap_or(&path);
        if name.starts_with('.') {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if depth > 0 && !SKIPPED.contains(&name.as_str()) {
                search(path, name == "scenarios", depth - 1, files)?;
            }
        } else if let Some(stem) = name.strip_suffix(".yaml").or(name.strip_suffix(".yml"))
            && (any_yaml || stem == "scenarios" || stem.ends_with(".scenario"))
        {
            files.push(path.into());
        }
    }
    Ok(())
}
