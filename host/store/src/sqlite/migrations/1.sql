-- Times are milliseconds since 1970. A `target` is a target's identity on its platform.
-- `used` is when a running scaler last needed the row. PostgreSQL has the same tables and columns.

-- A row for each writer, so that replicas do not wait for one another.
CREATE TABLE controller (id INTEGER PRIMARY KEY, last_written INTEGER NOT NULL) STRICT;

CREATE TABLE scalers (name TEXT PRIMARY KEY, record TEXT NOT NULL, used INTEGER NOT NULL) STRICT;

CREATE TABLE components (digest TEXT PRIMARY KEY, wasm BLOB NOT NULL) STRICT;
-- Apart from the bytes, because SQLite rewrites a whole row to change one column.
CREATE TABLE component_uses (digest TEXT PRIMARY KEY, used INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE states (
    scaler TEXT NOT NULL,
    role TEXT NOT NULL,
    digest TEXT NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (scaler, role, digest)
) STRICT;

CREATE TABLE targets (target TEXT PRIMARY KEY, desired INTEGER, used INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE ledgers (target TEXT PRIMARY KEY, ledger TEXT NOT NULL) STRICT;

CREATE TABLE events (
    target TEXT NOT NULL,
    number INTEGER NOT NULL,
    at INTEGER NOT NULL,
    count_before INTEGER NOT NULL,
    count_after INTEGER NOT NULL,
    cause TEXT NOT NULL,
    reason TEXT NOT NULL,
    settled INTEGER,
    PRIMARY KEY (target, number)
) STRICT, WITHOUT ROWID;

-- `id` is a hash of the target and the metric.
CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    target TEXT NOT NULL,
    metric TEXT NOT NULL,
    depth INTEGER NOT NULL
) STRICT;

-- One tier of a series over the span of time that ends at `until`. See `chunk.rs`.
CREATE TABLE chunks (
    series INTEGER NOT NULL,
    tier INTEGER NOT NULL,
    until INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (series, tier, until)
) STRICT;

CREATE TABLE decisions (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    scaler TEXT NOT NULL,
    at INTEGER NOT NULL,
    notable INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    tick TEXT NOT NULL
) STRICT;
CREATE INDEX decisions_by_scaler ON decisions (scaler, number, at, notable);
CREATE INDEX decisions_by_worth ON decisions (notable, at, bytes);

-- `latest` is the time of the last summary added, by which one that comes twice is known.
CREATE TABLE summaries (
    scaler TEXT NOT NULL,
    hour INTEGER NOT NULL,
    ticks INTEGER NOT NULL,
    missed INTEGER NOT NULL,
    faults INTEGER NOT NULL,
    fuel INTEGER NOT NULL,
    latest INTEGER NOT NULL,
    PRIMARY KEY (scaler, hour)
) STRICT, WITHOUT ROWID;
CREATE INDEX summaries_by_age ON summaries (hour);

CREATE TABLE operations (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    scaler TEXT NOT NULL,
    target TEXT NOT NULL,
    created INTEGER NOT NULL,
    pending INTEGER NOT NULL,
    operation TEXT NOT NULL
) STRICT;
CREATE INDEX operations_by_scaler ON operations (scaler, number);
CREATE INDEX operations_by_age ON operations (created);
CREATE INDEX operations_pending ON operations (target, number) WHERE pending = 1;

-- The registry. A version's bytes are in `components`.
CREATE TABLE versions (
    digest TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (digest, name)
) STRICT;

-- A record holds the hash of its token, never the token.
CREATE TABLE tokens (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;

-- What the API has laid over a scaler. One that `defines` it holds its whole definition too.
CREATE TABLE overlays (
    scaler TEXT PRIMARY KEY,
    defines INTEGER NOT NULL,
    record TEXT NOT NULL,
    shadow_progress TEXT
) STRICT;

CREATE TABLE audit (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    kind TEXT NOT NULL,
    verb TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_age ON audit (at);
