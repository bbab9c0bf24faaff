//! Backups of a cluster in an object store.
