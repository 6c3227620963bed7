//! `trimtab --help`, with the commands under headings, which clap cannot do itself.

use clap::Command;

/// A command that is not named here comes last, under "Other".
const GROUPS: &[(&str, &[&str])] = &[
    ("Run a controller", &["demo", "serve", "backup", "restore"]),
    ("Replace an autoscaler", &["import", "agreement", "export"]),
    (
        "See what it does",
        &["status", "explain", "history", "decisions", "operations", "events", "metrics"],
    ),
    ("Steer it", &["scaler", "pause", "resume", "pin", "unpin"]),
    ("Keep policies on it", &["push", "list", "show", "pull", "delete"]),
    ("Deploy from git", &["publish", "validate"]),
    ("Roll a policy out", &["shadow", "promote", "set", "rollback", "rollouts"]),
    ("Control access", &["token", "whoami", "audit"]),
    ("Write a policy", &["new", "build", "doctor", "check", "eval", "test", "profile"]),
    ("Judge a policy", &["simulate", "compare", "tune", "replay"]),
];

pub fn grouped(root: Command) -> Command {
    let shown: Vec<_> = root.get_subcommands().filter(|it| !it.is_hide_set()).collect();
    let names = shown.iter().map(|it| it.get_name());
    let width = names.clone().map(str::len).max().unwrap_or(0);
    let others: Vec<_> =
        names.filter(|name| !GROUPS.iter().any(|(_, group)| group.contains(name))).collect();
    let (header, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());

    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (heading, group) in GROUPS.iter().copied().chain([("Other", &others[..])]) {
        template += &format!("\n{header}{heading}:{header:#}\n");
        for command in group.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            template += &format!("  {literal}{:width$}{literal:#}  {about}\n", command.get_name());
        }
    }
    template += &format!(
        "\n{header}Options:{header:#}\n{{options}}\n\nFor more on a command: trimtab COMMAND --help\n"
    );
    root.help_template(template)
}
