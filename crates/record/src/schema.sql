-- Format 1 of a segment. Any change to it, or to the meaning of a column, makes a new format.
-- Times are nanoseconds since the Unix epoch. An empty namespace in a scope stands for all.

CREATE TABLE facts (
    name TEXT PRIMARY KEY,
    value ANY NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE types (
    id INTEGER PRIMARY KEY,
    api_group TEXT NOT NULL,
    api_version TEXT NOT NULL,
    plural TEXT NOT NULL,
    -- The dictionary for whole states, which is one of the type's objects.
    sample BLOB NOT NULL DEFAULT x''
) STRICT;

-- The version up to which the objects of each cache are recorded.
CREATE TABLE marks (
    type INTEGER NOT NULL,
    namespace TEXT NOT NULL,
    selectors TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (type, namespace)
) STRICT, WITHOUT ROWID;

-- The times through which a cache was current. All other times are gaps.
CREATE TABLE spans (
    id INTEGER PRIMARY KEY,
    type INTEGER NOT NULL,
    namespace TEXT NOT NULL,
    label_selector TEXT NOT NULL,
    field_selector TEXT NOT NULL,
    description INTEGER NOT NULL,
    version INTEGER NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL
) STRICT;

-- JSON in zstd: a type's description, or discovery.
CREATE TABLE documents (
    id INTEGER PRIMARY KEY,
    checksum INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX documents_by_checksum ON documents (checksum);

CREATE TABLE discovery (
    since INTEGER PRIMARY KEY,
    document INTEGER NOT NULL
) STRICT;

CREATE TABLE objects (
    type INTEGER NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    id INTEGER NOT NULL,
    PRIMARY KEY (type, namespace, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE owners (
    object INTEGER NOT NULL,
    api_group TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (object, api_group, kind, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE authors (
    id INTEGER PRIMARY KEY,
    user TEXT NOT NULL,
    manager TEXT NOT NULL,
    UNIQUE (user, manager)
) STRICT;

-- Each state of each object, from its time until that of the object's next.
CREATE TABLE states (
    time INTEGER PRIMARY KEY,
    object INTEGER NOT NULL,
    -- 1 is a direct change, 2 one of a controlled object and 3 one of status. 0 is no change: the
    -- object was first seen so.
    class INTEGER NOT NULL,
    is_delayed INTEGER NOT NULL,
    author INTEGER,
    version INTEGER NOT NULL,
    -- The CRC-32 of the payload.
    checksum INTEGER NOT NULL,
    -- A sum over the latest states of the type's objects in this namespace, which shows if one is lost.
    digest INTEGER NOT NULL,
    -- At 0 the dictionary of the body is the type's sample, and otherwise the previous payload.
    depth INTEGER NOT NULL,
    -- The payload in zstd, or NULL if the object is gone.
    body BLOB
) STRICT;
CREATE INDEX states_by_object ON states (object);
