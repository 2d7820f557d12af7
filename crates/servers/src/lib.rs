//! Finds or fetches, starts and stops the lab's PostgreSQL, Redis and MySQL.
