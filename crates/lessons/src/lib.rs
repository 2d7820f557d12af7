//! Plays the scripts of a Markdown lesson on real servers.
