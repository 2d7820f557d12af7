//! locklab strategy: many requests in one call and one commit.
