//! `trimtab backup` and `trimtab restore`, and journals that cannot be trusted.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::api::{Controller, SHOP, policy};
use crate::support::{Scratch, run};

/// Where SQLite keeps the last byte of the schema version.
const VERSION_BYTE: usize = 63;

fn files(folder: &str) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string());
    names.map(Result::unwrap).collect()
}

/// A stopped controller's folder, `data`, which holds an upload.
fn journal() -> Scratch {
    let mut controller = Controller::start(SHOP);
    controller.admin.push("mine", policy(1)).is(201);
    assert_eq!(controller.server.stop(), Some(0));
    controller.scratch
}

#[test]
fn a_running_controller_is_backed_up_and_restored_beside_itself() {
    let old = Controller::start(SHOP);
    old.admin.push("mine", policy(1)).is(201);
    let viewer = old.with_role("view");
    let (scratch, data) = (Scratch::new(), old.scratch.path("data"));
    let file = scratch.path("backup");
    for _replacing in 0..2 {
        run(&["backup", &file, "--data-dir", &data]).exits(0).says("policy versions: 1");
    }
    assert_eq!(files(&scratch.path("")), ["backup"]);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    run(&["backup", &format!("{data}/journal.db"), "--data-dir", &data])
        .exits(2)
        .says("not a backup");
    run(&["restore", &file, "--data-dir", &data]).exits(2).says("nothing was changed");

    run(&["restore", &file, "--data-dir", &scratch.path("data")]).exits(0);
    scratch.write("config.yaml", SHOP);
    let mut new = Controller::start_in(scratch, &[]);
    new.admin.token = viewer.token;
    let versions = |controller: &Controller| -> Value { controller.admin.get("/v1/policies/mine") };
    assert_eq!(versions(&new), versions(&old));
}

#[test]
fn a_bad_backup_is_refused_and_makes_nothing() {
    let scratch = journal();
    let file = scratch.path("backup");
    run(&["backup", &file, "--data-dir", &scratch.path("absent")]).exits(2).says("no journal");
    run(&["backup", &file, "--data-dir", &scratch.path("data")]).exits(0);
    let whole = fs::read(&file).unwrap();
    let (journal, trailer) = whole.split_at(whole.len() - 48);
    let (mut flipped, mut newer) = (whole.clone(), journal.to_vec());
    flipped[whole.len() / 2] ^= 1;
    newer[VERSION_BYTE] = 99;
    let newer = [&newer[..], &Sha256::digest(&newer)[..], &trailer[32..]].concat();
    for (bytes, saying) in [
        (&whole[..whole.len() - 1], "cut short"),
        (&whole[..8192], "cut short"),
        (&[][..], "not a Trimtab backup"),
        (&flipped[..], "checksum"),
        (&newer[..], "upgrade Trimtab"),
    ] {
        let bad = scratch.write("bad", bytes);
        run(&["restore", &bad, "--data-dir", &scratch.path("new")]).exits(2).says(saying);
    }
    let made = files(&scratch.path(""));
    assert!(made.iter().all(|name| name != "new" && !name.contains("partial")), "{made:?}");
}

#[test]
fn a_damaged_or_newer_journal_is_refused_untouched() {
    let scratch = journal();
    let (config, data) = (scratch.path("config.yaml"), scratch.path("data"));
    let (file, log) = (format!("{data}/journal.db"), format!("{data}/journal.db-wal"));
    // A reader that closed last leaves the log unfolded.
    let checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)";
    rusqlite::Connection::open(&file).unwrap().execute_batch(checkpoint).unwrap();
    let whole = fs::read(&file).unwrap();
    let root_of_events = "SELECT rootpage FROM sqlite_schema WHERE name = 'events'";
    let database = rusqlite::Connection::open(&file).unwrap();
    let events: u32 = database.query_row(root_of_events, [], |row| row.get(0)).unwrap();
    // As after a crash, the log holds a commit that the file does not.
    database.execute("UPDATE controller SET last_written = 1", []).unwrap();
    let unfolded = fs::read(&log).unwrap();
    drop(database);

    let with = |at: usize, length, byte| {
        let mut bytes = whole.clone();
        bytes[at..at + length].fill(byte);
        bytes
    };
    for (bytes, saying) in [
        (with(0, 100, 7), "damaged"),
        (with((events as usize - 1) * 4096, 4096, 0), "damaged"),
        (with(whole.len() - 10 * 4096, 3 * 4096, 7), "damaged"),
        (whole[..whole.len() / 2].to_vec(), "damaged"),
        (Vec::new(), "damaged"),
        (with(VERSION_BYTE, 1, 99), "upgrade Trimtab"),
    ] {
        fs::write(&file, &bytes).unwrap();
        fs::write(&log, &unfolded).unwrap();
        // Were the journal taken, this address would end the command with another error.
        let serve =
            ["serve", "--config", &config, "--data-dir", &data, "--listen", "127.0.0.1:port"];
        run(&serve).exits(2).says(saying);
        assert!(fs::read(&file).unwrap() == bytes && fs::read(&log).unwrap() == unfolded);
    }
}
