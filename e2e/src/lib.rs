//! Tests against real processes, real clients, Apache Kafka and Kubernetes.
