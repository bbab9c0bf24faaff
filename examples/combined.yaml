# Three pods in all: the brokers are the controllers too.
apiVersion: kraftd.io/v1alpha1
kind: KafkaCluster
metadata:
  name: small
spec:
  replicas: 3
  controllers:
    combined: true
