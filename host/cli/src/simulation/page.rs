//! Writing a report.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};

/// A report's file, made before the run so that a wrong path costs no time, and moved into place
/// after it so that a failed run spoils no earlier report.
pub struct Page<'a> {
    path: &'a Path,
    draft: tempfile::NamedTempFile,
}

impl<'a> Page<'a> {
    pub fn beside(path: &'a Path) -> anyhow::Result<Self> {
        // A slip of the hand must not replace a trace or a policy.
        let html = path
            .extension()
            .is_some_and(|end| ["html", "htm"].iter().any(|html| end.eq_ignore_ascii_case(html)));
        ensure!(html, "--report {}: the name must end in .html", path.display());
        let folder =
            path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let draft =
            tempfile::Builder::new().make_in(folder, |draft| std::fs::File::create_new(draft));
        Ok(Self { path, draft: draft.with_context(|| cannot_write(path))? })
    }

    pub fn write(mut self, html: &str) -> anyhow::Result<()> {
        let written = self.draft.write_all(html.as_bytes());
        written
            .and_then(|()| Ok(self.draft.persist(self.path).map(drop)?))
            .with_context(|| cannot_write(self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the report {}", path.display())
}
