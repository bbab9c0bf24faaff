# A new cluster, as the one in object-storage.yaml was at a time. It backs up to a path of its own.
apiVersion: kraftd.io/v1alpha1
kind: KafkaCluster
metadata:
  name: restored
spec:
  replicas: 3
  storage: {size: 100Gi}
  restore: {url: "s3://kafka-backups/archive", region: eu-west-1, secretName: s3, time: "2027-01-01T10:00:00Z"}
  backup: {url: "s3://kafka-backups/restored", region: eu-west-1, secretName: s3}
