//! Clusters of real nodes in virtual time, from a seed.
