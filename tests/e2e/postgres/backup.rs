//! Backups between the two kinds of store, and the commands that read either.

use trimtab_store::Location;

use super::rig::{PASSWORD, Postgres};
use super::suite::backup::everything_is_carried_along;
use crate::support::{Ran, Scratch, run, trimtab};

#[tokio::test]
#[ignore = "needs PostgreSQL: run `cargo xtask e2e postgres`"]
async fn a_backup_goes_from_either_store_into_either() {
    let (postgres, scratch) = (Postgres::start(), Scratch::new());
    let places = [
        scratch.path("a"),
        postgres.create("b"),
        postgres.create("c"),
        scratch.path("d"),
        postgres.create("e"),
    ];
    everything_is_carried_along(&places.map(|place| Location::from(&*place))).await;
}

#[test]
#[ignore = "needs PostgreSQL: run `cargo xtask e2e postgres`"]
fn a_folders_records_read_the_same_from_postgresql() {
    let (postgres, scratch) = (Postgres::start(), Scratch::new());
    let (data, file, url) =
        (scratch.path("data"), scratch.path("backup"), postgres.create("moved"));
    run(&["demo", "--for", "10m", "--data-dir", &data]).exits(0);
    // What is typed goes before the environment.
    let mut backup = trimtab();
    Ran::of(backup.args(["backup", &file, "--data-dir", &data]).env("TRIMTAB_STORE", &url))
        .exits(0);

    postgres.sql("moved", "CREATE TABLE theirs (id int)");
    run(&["restore", &file, "--store", &url]).exits(2).says("has tables");
    postgres.sql("moved", "DROP TABLE theirs");
    let restored = run(&["restore", &file, "--store", &url]).exits(0).says("/moved");
    assert!(!restored.stdout.contains(PASSWORD));

    let bare = url.replace(&format!(":{PASSWORD}"), "");
    for command in ["history", "decisions", "replay"] {
        let local = run(&[command, "shop", "--json", "--data-dir", &data]).exits(0);
        let mut remote = trimtab();
        remote.args([command, "shop", "--json", "--store", &bare]).env("PGPASSWORD", PASSWORD);
        let remote = Ran::of(remote.env("TRIMTAB_SERVER", "http://127.0.0.1:1")).exits(0);
        assert!(!local.stdout.is_empty() && remote.stdout == local.stdout, "{command}");
    }
}
