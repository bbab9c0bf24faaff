# The operator's image. New clusters run it too, unless they name another.
image:
  repository: localhost/kraftd
  tag: dev
imagePullSecrets: []

# One replica acts and the others stand by. A deleted Kafka pod comes back only while one runs.
replicas: 2

# The namespaces whose KafkaClusters are run. Empty: all of them.
namespaces: []

# Whether the operator may read Kubernetes nodes, which spec.rack needs, and StorageClasses.
readNodes: true

# Whether the operator may read the labels of all namespaces, which spec.tenants needs. Empty: as readNodes.
readNamespaces: null

# Whether this release installs and upgrades the CRD. Uninstalling never removes it.
installCRDs: true

# Whether Kubernetes' roles view, edit and admin cover KafkaClusters, KafkaTopics and KafkaUsers.
userRoles: true

# Whether only those who may create pods can give a KafkaCluster containers, volumes or a service account.
requirePodRights: true

# The images that a KafkaCluster may name for nodes and sidecars, beside the operator's own. A * at the end stands for
# any rest. Empty: all.
allowedImages: []

networkPolicy:
  # Whether the operator's own pods get a NetworkPolicy.
  operator: true
  # Further egress rules for it, as for a proxy or for an API server on an unusual port.
  operatorEgress: []
  # Whether the operator writes NetworkPolicies for each cluster. Without any, every pod can reach every listener.
  clusters: true
  # The namespaces that may read the metrics of the operator and the nodes. Empty: with monitoring.podMonitor, the
  # Prometheus Operator's pods in any namespace, and otherwise nobody.
  metricsNamespaces: []

# Lets Istio's ambient mode through the NetworkPolicies.
istioAmbient: false
# true leaves the nodes' user and group ids to OpenShift. auto does so where OpenShift's API is found.
openShift: auto
# For nodes, where neither the KafkaCluster nor a LimitRange names the resource. A change restarts no pod.
defaultResources:
  requests: {cpu: 50m, memory: 128Mi}

# error, warn, info or debug.
logLevel: info
# text or json.
logFormat: text

# The first two need the Prometheus Operator's CRDs.
monitoring:
  # PodMonitors for the operator and for the nodes of the clusters that it runs.
  podMonitor: false
  # A PrometheusRule with the alerts.
  rules: false
  # A ConfigMap with the dashboard, labelled for Grafana's sidecar.
  dashboard: false
  # Further labels for all three, such as the one that your Prometheus selects by.
  labels: {}
  # Where the docs folder can be read. Each alert links to its section of the troubleshooting page there.
  manualUrl: docs

resources:
  requests: {cpu: 20m, memory: 64Mi}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
priorityClassName: ""
