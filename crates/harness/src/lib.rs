//! Puts load on a strategy, steps it, breaks things around it and checks the data.
