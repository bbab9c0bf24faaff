# What the platform team applies: a cluster that admits every namespace with the label kafka=shared.
apiVersion: v1
kind: Namespace
metadata:
  name: kafka
---
apiVersion: kraftd.io/v1alpha1
kind: KafkaCluster
metadata:
  name: shared
  namespace: kafka
spec:
  replicas: 3
  controllers: {combined: true}
  authorization: {}
  listeners:
    - {name: apps, port: 9093, tls: {}, authentication: {type: ServiceAccount}}
  tenants:
    - namespaceSelector: {matchLabels: {kafka: shared}}
      maxPartitions: 500
      maxUsers: 20
      maxBytes: 5Gi
      quotas: {producerByteRate: 10000000}
