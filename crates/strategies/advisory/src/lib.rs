//! locklab strategy: PostgreSQL advisory locks.
