# Clients outside Kubernetes come through one gateway, which tells the brokers apart by host name. See docs/gateway.md.
apiVersion: kraftd.io/v1alpha1
kind: KafkaCluster
metadata:
  name: edge
spec:
  replicas: 3
  listeners:
    - name: edge
      port: 9095
      type: Gateway
      parentRefs: [{name: public, namespace: gateways}]
      advertisedHost: "kafka-{id}.example.com"
      tls: {}
      authentication: {type: Scram}
  authorization: {}
