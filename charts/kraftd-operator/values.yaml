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

resources:
  requests: {cpu: 20m, memory: 64Mi}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
priorityClassName: ""
