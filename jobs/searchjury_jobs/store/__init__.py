"""Where the tables are kept: Delta, paths, the lock, the journal and the keys."""
