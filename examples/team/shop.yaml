# A whole team: its namespace, a topic, a user, and an application that logs in with its pod's own token.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {kafka: shared}
---
apiVersion: kraftd.io/v1alpha1
kind: KafkaTopic
metadata: {name: orders, namespace: shop} # In Kafka it is shop.orders.
spec:
  cluster: {name: shared, namespace: kafka}
  partitions: 3
  config: {retention.bytes: 104857600}
  readers: [{namespace: billing, user: api}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: api, namespace: shop}
---
apiVersion: kraftd.io/v1alpha1
kind: KafkaUser
metadata: {name: api, namespace: shop}
spec:
  cluster: {name: shared, namespace: kafka}
  authentication: {type: ServiceAccount}
  acls:
    - {resource: {type: Topic, name: orders}, operations: [Read, Write]}
    - {resource: {type: Group, name: api}, operations: [Read]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      serviceAccountName: api
      containers:
        - name: api
          image: localhost/kraftd:dev # Put in your own. This one prints the orders.
          args: [consume, --topic, shop.orders, --group, shop.api, --command-config, /etc/kafka/client.properties]
          volumeMounts:
            - {name: settings, mountPath: /etc/kafka}
            - {name: token, mountPath: /var/run/secrets/kafka}
      volumes:
        - name: settings
          secret: {secretName: api}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: kraftd.io/kafka/shared}
