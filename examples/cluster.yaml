apiVersion: kraftd.io/v1alpha1
kind: KafkaCluster
metadata:
  name: demo
spec:
  replicas: 3
