# Every client needs TLS and a KafkaUser.
apiVersion: kraftd.io/v1alpha1
kind: KafkaCluster
metadata:
  name: secure
spec:
  replicas: 3
  listeners:
    - {name: inside, port: 9093, tls: {}, authentication: {type: Scram}}
    - {name: outside, port: 9094, type: LoadBalancer, tls: {}, authentication: {type: Tls}}
  authorization: {}
