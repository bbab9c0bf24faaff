# The operator's image. New clusters run it too, unless they name another.
image:
  repository: localhost/kraftd
  tag: dev
imagePullSecrets: []

# One replica acts and the others stand by. A deleted Kafka pod comes back only while one runs.
replicas: 2

# The namespaces whose KafkaClusters are run. Empty: all of them.
namespaces: []

# Whether the operator may read Kubernetes nodes, which spec.rack needs.
readNodes: true

# Whether this release installs and upgrades the CRD. Uninstalling never removes it.
installCRDs: true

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
