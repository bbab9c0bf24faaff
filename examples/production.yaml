# Dedicated controllers, a rack for each zone, and explicit sizes. secure.yaml adds TLS and logins.
apiVersion: kraftd.io/v1alpha1
kind: KafkaCluster
metadata:
  name: events
spec:
  replicas: 6
  rack:
    topologyKey: topology.kubernetes.io/zone
  storage:
    size: 500Gi
  resources:
    requests: {cpu: 2, memory: 8Gi}
  controllers:
    replicas: 3
    resources:
      requests: {cpu: 250m, memory: 512Mi}
  config:
    log.retention.hours: 72
    auto.create.topics.enable: false
