# Old records go to a bucket, and a backup follows the cluster. First:
#   kubectl create secret generic s3 --from-literal AWS_ACCESS_KEY_ID=... --from-literal AWS_SECRET_ACCESS_KEY=...
apiVersion: kraftd.io/v1alpha1
kind: KafkaCluster
metadata:
  name: archive
spec:
  replicas: 3
  tieredStorage: {url: "s3://kafka/archive/tiered", region: eu-west-1, secretName: s3}
  backup: {url: "s3://kafka-backups/archive", region: eu-west-1, secretName: s3, retention: 14d}
---
apiVersion: kraftd.io/v1alpha1
kind: KafkaTopic
metadata:
  name: events
spec:
  cluster: {name: archive}
  partitions: 6
  config:
    remote.storage.enable: true
    retention.ms: 31536000000
