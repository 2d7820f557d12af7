//! The catalogue, the experiments and the command line.
