//! A Kubernetes operator for KRaft clusters.

fn main() {}
