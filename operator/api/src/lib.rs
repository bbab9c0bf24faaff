//! The Rust types of kraftd's Kubernetes resources.
