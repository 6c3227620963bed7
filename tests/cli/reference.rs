//! The help, the completions, and the manual that is made of the help.

use crate::support::{Ran, in_repository, run, trimtab};

const MARK: &str =
    "<!-- The rest is generated: TRIMTAB_REWRITE=1 cargo test --test cli reference -->\n";

fn help(command: &[&str]) -> String {
    Ran::of(trimtab().env_clear().args(command).arg("-h")).exits(0).stdout
}

fn subcommands(help: &str) -> impl Iterator<Item = &str> {
    let lists = help.split("\n\n").filter(|part| {
        !["Options:", "Arguments:", "Connection:"].iter().any(|heading| part.starts_with(heading))
    });
    let lines = lists.flat_map(str::lines).filter_map(|line| line.strip_prefix("  "));
    lines.filter_map(|line| line.split(' ').next()).filter(|name| !["", "help"].contains(name))
}

fn describe(command: &[&str], page: &mut String) {
    let help = help(command);
    if command.is_empty() {
        *page += &format!("\n## Commands\n\n```text\n{help}```\n");
    } else if subcommands(&help).next().is_none() {
        let (about, rest) = help.split_once("\n\n").unwrap();
        // The page gives the flags of the connection once.
        let rest = rest.split("\nConnection:").next().unwrap();
        let lines = rest.lines().filter(|line| !line.contains("-h, --help")).map(str::trim_end);
        let rest = lines.collect::<Vec<_>>().join("\n");
        let rest = rest.trim_end().trim_end_matches("Options:").trim_end();
        *page += &format!("\n### {}\n\n{about}.\n\n```text\n{rest}\n```\n", command.join(" "));
    }
    for name in subcommands(&help) {
        describe(&[command, &[name]].concat(), page);
    }
}

#[test]
fn the_manual_is_current() {
    let file = in_repository("docs/cli.md");
    let published = std::fs::read_to_string(&file).unwrap();
    let (written, _) = published.split_once(MARK).unwrap();
    let mut current = format!("{written}{MARK}");
    describe(&[], &mut current);
    if std::env::var_os("TRIMTAB_REWRITE").is_some() {
        return std::fs::write(file, current).unwrap();
    }
    assert!(published == current, "run: TRIMTAB_REWRITE=1 cargo test --test cli reference");

    let status = help(&["status"]);
    let (_, connection) = status.split_once("\nConnection:").unwrap();
    for flag in connection.lines().filter_map(|line| line.split_whitespace().next()) {
        assert!(written.contains(&format!("| `{flag} ")), "the page does not explain {flag}");
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        run(&["completions", shell]).exits(0).says("promote").says("keep-state");
    }
}
