//! A policy's folder: its `trimtab.yaml`, and the `.trimtab` folder that we keep in it.

use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use trimtab_input::Document;

use crate::{Error, Language, Result, carried, component, files, languages};

pub const MANIFEST: &str = "trimtab.yaml";
const OURS: &str = ".trimtab";
/// In our folder: the files that were unpacked, so that those of an older SDK can be removed.
const UNPACKED: &str = "unpacked.txt";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    language: String,
    entry: Option<PathBuf>,
    ray: Option<String>,
}

pub struct Project {
    /// Absolute, with links resolved.
    pub folder: PathBuf,
    pub language: &'static Language,
    /// Where the toolchain starts, relative to `folder`. It exists.
    pub entry: PathBuf,
    /// The function or class in `entry` that is a Ray Serve policy.
    pub(crate) ray: Option<String>,
}

impl Project {
    pub fn open(folder: &Path) -> Result<Self> {
        let real = folder.canonicalize().map_err(Error::file("open", folder))?;
        if !real.join(MANIFEST).exists() {
            return Err(Error::NotAProject(real));
        }
        let document = Document::read(folder.join(MANIFEST))?;
        let manifest: Manifest = document.deserialize()?;
        let language = languages::named(&manifest.language)
            .map_err(|message| document.error_at("language", message))?;
        let entry = manifest.entry.unwrap_or_else(|| language.entry.into());
        if !real.join(&entry).exists() {
            let message = format!("the entry, {}, does not exist", entry.display());
            return Err(document.error_at("entry", message).into());
        }
        let project = Self { folder: real, language, entry, ray: None };
        Ok(project.with_ray(manifest.ray).map_err(|message| document.error_at("ray", message))?)
    }

    /// A Python file, which needs no `trimtab.yaml`.
    pub fn of_python_file(file: &Path) -> Result<Self> {
        let mut folder = file.canonicalize().map_err(Error::file("open", file))?;
        let entry = folder.file_name().unwrap_or_default().into();
        folder.pop();
        Ok(Self { folder, language: &languages::python::LANGUAGE, entry, ray: None })
    }

    /// Takes the named function or class of the entry, if any, as a Ray Serve policy.
    pub fn with_ray(self, function: Option<String>) -> Result<Self, &'static str> {
        if function.is_some() && self.language.name != languages::python::LANGUAGE.name {
            return Err("only a Python policy can be a Ray Serve policy");
        }
        Ok(Self { ray: function.or(self.ray), ..self })
    }

    /// A path in `.trimtab`. The contract is `wit/policy.wit` there.
    pub fn ours(&self, path: &str) -> PathBuf {
        self.folder.join(OURS).join(path)
    }

    /// `.trimtab/build`, for what toolchains write. It is kept between builds.
    pub fn scratch(&self) -> Result<PathBuf> {
        let folder = self.ours("build");
        fs::create_dir_all(&folder).map_err(Error::file("create", &folder))?;
        Ok(folder)
    }

    /// Returns a component, which is yet to be admitted.
    pub fn build(&self) -> Result<Vec<u8>> {
        // Two builds at once would share the scratch folder.
        let path = self.scratch()?.join("lock");
        let lock = fs::File::create(&path).map_err(Error::file("create", &path))?;
        lock.lock().map_err(Error::file("lock", &path))?;

        self.unpack()?;
        let tools = self.language.tools.iter();
        let missing: Vec<_> = tools.filter_map(|tool| tool.version().err()).collect();
        if !missing.is_empty() {
            return Err(Error::Tools(missing));
        }
        component::wrap((self.language.build)(self)?)
    }

    /// Makes the contract and the SDK in `.trimtab` those of this binary.
    pub(crate) fn unpack(&self) -> Result<()> {
        files::replace(&self.ours(".gitignore"), b"*\n")?;
        let mut unpacked = Vec::new();
        for (from, to) in [("wit", "wit")].iter().chain(self.language.sdk) {
            for (name, bytes) in carried::below(from) {
                let name = format!("{to}/{name}");
                files::replace(&self.ours(&name), bytes)?;
                unpacked.push(name);
            }
        }
        let before = fs::read_to_string(self.ours(UNPACKED)).unwrap_or_default();
        for name in before.lines().filter(|name| !unpacked.iter().any(|it| it == name)) {
            let inside = Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
            let path = self.ours(name);
            if inside && path.is_file() {
                fs::remove_file(&path).map_err(Error::file("remove", &path))?;
            }
        }
        files::replace(&self.ours(UNPACKED), unpacked.join("\n").as_bytes())
    }
}
