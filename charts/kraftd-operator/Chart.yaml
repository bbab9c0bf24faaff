apiVersion: v2
name: kraftd-operator
description: Runs Kafka clusters in KRaft mode
type: application
# `make version` copies these two from Cargo.toml.
version: 0.2.0-dev
appVersion: 0.2.0-dev
kubeVersion: ">=1.31.0-0"
keywords: [kafka, kraft, operator]
