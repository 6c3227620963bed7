//! Between PostgreSQL and a backup, a row at a time. What only PostgreSQL has, such as the
//! replicas' leases, is left out.

use std::path::Path;
use std::pin::pin;

use futures_util::TryStreamExt;
use rusqlite::{OptionalExtension, params_from_iter};
use tokio_postgres::Client;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;

use super::connection::in_time;
use super::{Connector, Url, dialect, schema};
use crate::sqlite::copy::{self, Table};
use crate::{Result, StoreError, sqlite};

/// A large table takes its time, and so may the disk at this end.
const PATIENCE: &str =
    "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '10min'";

pub async fn export(url: &Url, file: &Path) -> Result<()> {
    let connector = Connector::new(url)?;
    let source = connector.connect().await?;
    let begin = format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {PATIENCE}");
    in_time(source.batch_execute(&begin)).await?;
    let version = schema::version(&source, &connector.name).await?;
    if version == 0 {
        return Err(StoreError::Absent(connector.name));
    }
    let mut journal = copy::create(file, version)?;
    let journal = journal.transaction()?;
    for table in copy::tables(version)? {
        export_table(&source, &table, &journal).await?;
    }
    Ok(journal.commit()?)
}

async fn export_table(
    source: &Client,
    table: &Table,
    journal: &rusqlite::Connection,
) -> Result<()> {
    let Table { name, columns, types, numbered } = table;
    let places = vec!["?"; types.len()].join(",");
    let mut insert = journal.prepare(&format!("INSERT INTO {name} VALUES ({places})"))?;
    let select = format!("SELECT {columns} FROM {name}");
    let mut rows = pin!(in_time(source.query_raw(&select, [0_i64; 0])).await?);
    while let Some(row) = in_time(rows.try_next()).await? {
        insert.execute(params_from_iter(dialect::row(&row)?))?;
    }
    if *numbered {
        // Numbers go on from the last that was given out, even if its row has been pruned.
        let sql = "SELECT coalesce(pg_sequence_last_value(pg_get_serial_sequence($1, 'number')::regclass), 0)";
        let last: i64 = in_time(source.query_one(sql, &[name])).await?.try_get(0)?;
        journal.execute("DELETE FROM sqlite_sequence WHERE name = ?", [name])?;
        journal.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (name, last))?;
    }
    Ok(())
}

/// One transaction makes the tables and fills them, so a controller that starts meanwhile waits.
pub async fn import(journal: &rusqlite::Connection, version: u32, url: &Url) -> Result<()> {
    let connector = Connector::new(url)?;
    let destination = connector.connect().await?;
    let occupied = || StoreError::Occupied(format!("{} has tables", connector.name));
    match schema::begin_migration(&destination, &connector.name).await {
        Ok(0) => in_time(destination.batch_execute(PATIENCE)).await?,
        Ok(_) | Err(StoreError::Foreign(_) | StoreError::Newer { .. }) => return Err(occupied()),
        Err(error) => return Err(error),
    }
    schema::migrate(&destination, 0..version).await?;
    for table in copy::tables(version)? {
        import_table(journal, &table, &destination).await?;
    }
    schema::migrate(&destination, version..schema::VERSION).await?;
    Ok(destination.batch_execute("COMMIT").await?)
}

async fn import_table(
    journal: &rusqlite::Connection,
    table: &Table,
    destination: &Client,
) -> Result<()> {
    let Table { name, columns, types, numbered } = table;
    let types = types.iter().map(|name| match name.as_str() {
        "INTEGER" => Type::INT8,
        "BLOB" => Type::BYTEA,
        _ => Type::TEXT,
    });
    let types: Vec<_> = types.collect();
    let sink = destination.copy_in(&format!("COPY {name} ({columns}) FROM STDIN BINARY")).await?;
    let mut writer = pin!(BinaryCopyInWriter::new(sink, &types));
    let mut select = journal.prepare(&format!("SELECT {columns} FROM {name}"))?;
    for values in select.query_and_then([], sqlite::row)? {
        let values = values?;
        let typed = values.iter().zip(&types).map(|(value, kind)| dialect::cell(value, kind));
        writer.as_mut().write_raw(typed).await?;
    }
    writer.finish().await?;
    if *numbered {
        let sql = "SELECT seq FROM sqlite_sequence WHERE name = ? AND seq > 0";
        if let Some(last) = journal.query_row(sql, [name], |row| row.get::<_, i64>(0)).optional()? {
            let sql = "SELECT setval(pg_get_serial_sequence($1, 'number'), $2)";
            destination.execute(sql, &[name, &last]).await?;
        }
    }
    Ok(())
}
