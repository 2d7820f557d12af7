//! locklab strategy: Redlock made quick, fair and fenced.
