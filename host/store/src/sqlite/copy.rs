//! Whole journals as files, for backups.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rusqlite::Connection;
use tempfile::NamedTempFile;

use super::open::{self, DATABASE_FILE, MIGRATIONS};
use crate::backup::{Contents, cannot};
use crate::{Result, StoreError};

/// A file, private to its owner, that gets its name when it is whole. Dropping it deletes it.
pub struct Staged(NamedTempFile);

impl Staged {
    pub fn beside(file: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("trimtab-").suffix(".partial").tempfile_in(folder_of(file)).map(Self)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn finish(self, file: &Path) -> io::Result<()> {
        self.0.as_file().sync_all()?;
        self.0.persist(file)?;
        File::open(folder_of(file))?.sync_all()
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Takes an older schema as it is, so that a backup can come before an upgrade.
pub fn snapshot(folder: &Path, file: &Path) -> Result<()> {
    let path = open::existing(folder)?;
    let (journal, _) = open::of_any_age(&path)?;
    copy_into(&journal, file).or_else(|error| open::check(&journal, &path, None).and(Err(error)))
}

fn copy_into(journal: &Connection, file: &Path) -> Result<()> {
    let copied = journal.execute("VACUUM INTO CAST(? AS TEXT)", [file.as_os_str().as_bytes()]);
    let folder = folder_of(file).display();
    let failed =
        |error| StoreError::Backup(format!("cannot copy the journal into {folder}: {error}"));
    copied.map(drop).map_err(failed)
}

/// With its schema version.
pub fn open_backup(file: &Path) -> Result<(Connection, u32)> {
    // SQLite would take a name that starts with `file:` for a URI.
    let (journal, version) = open::of_any_age(&Path::new(".").join(file))?;
    open::check(&journal, file, None)?;
    Ok((journal, version))
}

pub fn contents(journal: &Connection) -> Result<Contents> {
    let count = |table| {
        let sql = format!("SELECT count(*) FROM {table}");
        journal.query_row(&sql, [], |row| row.get(0)).map(i64::unsigned_abs)
    };
    Ok(Contents {
        scalers: count("scalers")?,
        versions: count("versions")?,
        events: count("events")?,
        decisions: count("decisions")?,
    })
}

pub fn install(journal: &Connection, folder: &Path) -> Result<()> {
    // A log that was left behind would be played into the new file.
    let vacant = || match ["", "-wal"]
        .map(|end| folder.join(format!("{DATABASE_FILE}{end}")))
        .iter()
        .find(|it| it.exists())
    {
        Some(file) => Err(StoreError::Occupied(format!("{} exists", file.display()))),
        None => Ok(()),
    };
    // Before the lock too, since taking that writes to the folder.
    vacant()?;
    let _lock = open::lock(folder)?;
    vacant()?;
    let file = folder.join(DATABASE_FILE);
    let staged = Staged::beside(&file).map_err(|error| cannot("write", &file, error))?;
    copy_into(journal, staged.path())?;
    drop(open::for_writing(staged.path())?);
    staged.finish(&file).map_err(|error| cannot("write", &file, error))
}

/// An empty journal of this schema version, to be filled at once. It is not safe from a crash.
pub fn create(file: &Path, version: u32) -> Result<Connection> {
    let mut journal = Connection::open(file)?;
    journal.execute_batch("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")?;
    open::migrate(&mut journal, &MIGRATIONS[..version as usize], 0)?;
    Ok(journal)
}

pub struct Table {
    pub name: String,
    /// With commas between them.
    pub columns: String,
    /// `INTEGER`, `TEXT` or `BLOB`, for each column.
    pub types: Vec<String>,
    /// Its `number` comes from a sequence.
    pub numbered: bool,
}

/// Those of a schema version, by its migrations. No name is taken from a backup.
pub fn tables(version: u32) -> Result<Vec<Table>> {
    let sql = "SELECT t.name, group_concat(c.name ORDER BY cid), group_concat(c.type ORDER BY cid),
            t.sql LIKE '%AUTOINCREMENT%'
        FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
        WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' GROUP BY t.name";
    let empty = create(Path::new(":memory:"), version)?;
    let mut statement = empty.prepare(sql)?;
    let tables = statement.query_and_then([], |row| {
        let types = row.get::<_, String>(2)?.split(',').map(String::from).collect();
        Ok(Table { name: row.get(0)?, columns: row.get(1)?, types, numbered: row.get(3)? })
    });
    tables?.collect()
}
