//! The policies of a command line, each with the `--settings`, `--set` and `--label` that follow it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use trimtab_core::member::MemberSpec;
use trimtab_core::settings::Key;
use trimtab_core::spec::{ScalerSpec, Settings};
use trimtab_harness::simulate::Contender;
use trimtab_sandbox::Sandbox;

use super::definition;
use crate::policies::{self, read_assignment, read_members, read_settings};

const MAX_ENTRIES: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// What `--policy`, `--policies` or `--scaler` gave.
    pub policy: String,
    /// Which of those it was.
    flag: &'static str,
    pub label: Option<String>,
    /// Each is JSON, or the path of a file.
    documents: Vec<String>,
    /// Each is `KEY=VALUE`.
    assignments: Vec<String>,
}

/// Written by hand, because the order of the flags matters.
#[derive(Clone, Debug)]
pub struct Entries(pub Vec<Entry>);

impl clap::Args for Entries {
    fn augment_args(command: Command) -> Command {
        let flag = |name, value, help| {
            Arg::new(name).long(name).value_name(value).help(help).action(ArgAction::Append)
        };
        command.args([
            flag("policy", "NAME_OR_FILE", "A built-in's name, or a .wasm file").required_unless_present_any(["policies", "scaler"]),
            flag("policies", "JSON_OR_FILE", "In place of --policy: several together, as under `policies` in a definition. Their keys are MEMBER.KEY"),
            flag("scaler", "FILE[#NAME]", "In place of --policy: a scaler as it stands in a config or a Scaler object, with its bounds, guardrails and metrics"),
            flag("settings", "JSON_OR_FILE", "The policy's settings: JSON, or a JSON or YAML file"),
            flag(
                "set",
                "KEY=VALUE",
                "One setting, over --settings. KEY may be a path, as in rules[0].add",
            ),
            flag("label", "TEXT", "What to call this policy in the results"),
        ])
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Entries {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let placed = |name| {
            let values = matches.get_many::<String>(name).into_iter().flatten().cloned();
            matches.indices_of(name).into_iter().flatten().zip(values)
        };
        let refuse = |message: String| clap::Error::raw(ErrorKind::ArgumentConflict, message);
        let of_flag = |flag| {
            placed(flag).map(move |(at, policy)| (at, Entry { policy, flag, ..Entry::default() }))
        };
        let mut entries: Vec<_> =
            ["policy", "policies", "scaler"].into_iter().flat_map(of_flag).collect();
        entries.sort_by_key(|(at, _)| *at);
        if entries.len() > MAX_ENTRIES {
            return Err(refuse(format!("at most {MAX_ENTRIES} policies can be compared at once")));
        }
        let alone = entries.len() == 1;
        for name in ["settings", "set", "label"] {
            for (at, value) in placed(name) {
                let owner = entries.iter_mut().rfind(|(start, _)| alone || *start < at);
                let Some((_, entry)) = owner else {
                    return Err(refuse(format!("put --{name} after the --policy that it is for")));
                };
                match name {
                    "settings" => entry.documents.push(value),
                    "set" => entry.assignments.push(value),
                    _ => entry.label = Some(value),
                }
            }
        }
        Ok(Self(entries.into_iter().map(|(_, entry)| entry).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|entries| *self = entries)
    }
}

impl Entries {
    /// That of the first `--scaler`.
    pub fn definition(&self) -> anyhow::Result<Option<ScalerSpec>> {
        let first = self.0.iter().find_map(|entry| entry.definition().transpose());
        Ok(first.transpose()?.map(|(spec, _)| spec))
    }
}

impl Entry {
    fn definition(&self) -> anyhow::Result<Option<(ScalerSpec, PathBuf)>> {
        (self.flag == "scaler").then(|| definition::read(&self.policy)).transpose()
    }

    /// `starter` stands in when one policy has no `--settings`. The label is its name.
    pub fn load(&self, sandbox: &Sandbox, starter: Option<Settings>) -> anyhow::Result<Contender> {
        if let Some((spec, folder)) = self.definition()? {
            let fallback =
                spec.fallback.as_ref().map(|it| policies::load(sandbox, &it.policy, &folder));
            return Ok(Contender {
                fallback: fallback.transpose()?.map(|policy| policy as _),
                definition: Some(Arc::new(spec.clone())),
                ..self.of_members(sandbox, spec.name.clone(), &spec.members(), &folder)?
            });
        }
        if self.flag == "policies" {
            let (members, folder) = read_members(&self.policy)?;
            let label = Vec::from_iter(members.iter().map(|it| it.name.as_str())).join(" + ");
            return self.of_members(sandbox, label, &members, &folder);
        }
        let sole = MemberSpec::sole(
            &self.policy,
            starter.filter(|_| !self.has_document()).unwrap_or_default(),
        );
        self.of_members(sandbox, self.policy.clone(), &[sole], Path::new(""))
    }

    fn of_members(
        &self,
        sandbox: &Sandbox,
        label: String,
        members: &[MemberSpec],
        folder: &Path,
    ) -> anyhow::Result<Contender> {
        let load = |it: &MemberSpec| {
            anyhow::Ok((it.member(), policies::load(sandbox, &it.policy, folder)? as _))
        };
        let settings = match members {
            [sole] if sole.member().is_sole() => sole.settings.clone(),
            _ => members.iter().map(|it| (it.name.clone(), it.settings.clone().into())).collect(),
        };
        let settings = self.settings(settings)?;
        Ok(Contender::of_members(
            label,
            members.iter().map(load).collect::<Result<_, _>>()?,
            settings,
        ))
    }

    fn settings(&self, mut settings: Settings) -> anyhow::Result<Settings> {
        for text in &self.documents {
            settings.extend(read_settings(text)?);
        }
        for assignment in &self.assignments {
            assign(&mut settings, assignment).with_context(|| format!("--set {assignment}"))?;
        }
        Ok(settings)
    }

    /// Those that `--set` names.
    pub fn keys_set(&self) -> Vec<Key> {
        self.assignments.iter().filter_map(|it| it.split_once('=')?.0.parse().ok()).collect()
    }

    pub fn has_document(&self) -> bool {
        !self.documents.is_empty()
    }

    /// The policy's `name`, and what tells this entry from another of the same policy.
    pub fn long_name(&self, name: &str) -> String {
        let changes = self.documents.iter().chain(&self.assignments).map(String::as_str);
        let words: Vec<_> = [name].into_iter().chain(changes).collect();
        trimtab_core::text::shorten(&words.join(" "), 60)
    }
}

fn assign(settings: &mut Settings, assignment: &str) -> anyhow::Result<()> {
    let (key, value) = read_assignment(assignment)?;
    key.set(settings, value).map_err(Error::msg)
}
