apiVersion: v2
name: kraftd-operator
description: Runs Kafka clusters in KRaft mode
type: application
# `make version` copies these two from Cargo.toml.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [kafka, kraft, operator]
