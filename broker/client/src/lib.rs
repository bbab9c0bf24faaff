//! Connections and admin calls to Kafka nodes.
