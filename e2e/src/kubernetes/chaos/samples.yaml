# Values for fields whose type alone says too little, good and bad ones alike. A key is the end of a field's path.
# A field that is missing here gets values by its type. Each sample of a map is some of its entries.
#
# No value asks for records to be deleted, or for more pods than a small machine can run. No store gets a valid url,
# since pods would then call a cloud.

KafkaCluster.replicas: [3, 4, 4, 4, 2, 0]
KafkaCluster.config:
  - log.retention.hours: 200
  - log.retention.ms: 700000000
  - compression.type: lz4
  - compression.type: zip
  - message.max.bytes: 2000000
  - min.insync.replicas: 1
  - min.insync.replicas: 3
  - min.insync.replicas: 0
  - num.io.threads: 4
  - num.partitions: many
  - auto.create.topics.enable: false
  - auto.leader.rebalance.enable: false
  - log.segment.bytes: 1048576
  - max.connections: 5
  - no.such.setting: 1
  - ssl.key.password: secret
  - node.id: 7
controllers.replicas: [1, 3, 5, 2]
clusterId: [jkUlhzQmQkic54LMxrB1oA, short]
metadataVersion: [4.4-IV2, 3.9-IV0, 9.9-IV0, newest]
KafkaCluster.features: [transaction.version: 2, transaction.version: 0, group.version: 9, absent.version: 1]
images.kraftd: [localhost/kraftd:dev, localhost/absent:dev, localhost/kraftd-clients:dev, localhost/NOT VALID]
images.apacheKafka: [localhost/absent:other]
storage.size: [11Gi, 12Gi, 1Gi, 8GB]
storage.className: [local, absent, Not Valid]
storage.growTo: [20Gi, 1Gi, 8GB]
storage.volumes.name: [more, more, other, data]
volumes.size: [1Gi, 2Gi, 8GB]
volumes.className: [local, absent]
pools.name: [big, big, big, controller]
pools.replicas: [1, 1, 0, -1]
pools.config: [log.retention.ms: 700000000, num.io.threads: 4, min.insync.replicas: 1, compression.type: zip]
bytesPerSecond: [1Mi, 100Mi, "0"]
rebalance.requestedAt: [now, later, ""]
overlapSeconds: [0, 1, 5]
topologyKey: [topology.kubernetes.io/zone, kubernetes.io/hostname, absent]
nodes.id: [0, 1, 2, 7, 9000]
superUsers: ["User:admin", admin]

resources.limits: [memory: 1Gi, memory: 8GB, memory: 6Mi, cpu: 2, cpu: -1, example.com/gpu: 1]
resources.requests: [memory: 64Mi, memory: 2Gi, memory: 8GB, cpu: 10m, cpu: 9000]
labels: [team: a, team: not valid, kraftd.io/pool: other, app.kubernetes.io/name: other]
annotations: [note: a, not valid: a, kraftd.io/order: "{}"]
nodeSelector: [kubernetes.io/os: linux, disk: absent, kubernetes.io/hostname: node-1]
env.name: [GREETING, RUST_LOG, KRAFTD_HTTP_ADDRESS, ""]
operator: [Exists, Equal, In, Near]
effect: [NoSchedule, NoExecute, Never]
whenUnsatisfiable: [ScheduleAnyway, DoNotSchedule, Never]
runAsUser: [1000, 2000, 0]
terminationGracePeriodSeconds: [1, 30, 0]
# The clients' image idles, as an init container must not. The kraftd image ends at once.
containers.image: [localhost/kraftd-clients:dev, localhost/kraftd-clients:dev, localhost/kraftd:dev, localhost/absent:dev]
initContainers.image: [localhost/kraftd:dev, localhost/absent:dev]
ontainers.name: [extra, extra, other, kraftd, Not Valid]
ontainers.restartPolicy: [Always, Never]
containerPort: [8080, 9404, 0]
podTemplate.volumes.name: [extra, extra, tls, data-more]
volumeMounts.name: [data, files, absent]
mountPath: [/mnt/extra, /mnt/extra, /var/lib/kraftd/log, relative]
serviceAccountName: [default, absent, Not Valid]

tenants.prefix: ["{namespace}-", team., "{namespace}"]
matchLabels: [team: a, not valid: a]
maxBytes: [1Gi, 8GB]
issuer: ["https://id.invalid/realm", id.invalid]
caSecretName: [absent, demo-ca]
readers.user: [writer, absent, Not Valid]
writers.user: [writer, absent]

listeners.name: [extra, extra, other, replication]
listeners.port: [9095, 9096, 9097, 9091, 80]
advertisedHost: ["kafka-{id}.invalid", kafka.invalid]
advertisedPort: [443, 8443, 0]
parentRefs.name: [public, Not Valid]
parentRefs.namespace: [gateways, Not Valid]
bootstrapNodePort: [30100, 80]
firstNodePort: [30200, 32767]
firstAdvertisedPort: [19000, 65535]
extraNames: [kafka.invalid, 10.96.255.1, Not Valid]
sourceRanges: [10.0.0.0/8, nowhere]
cidr: [10.0.0.0/8, nowhere]
tls.secretName: [absent, writer, demo-client-ca]
clientCaSecretName: [absent, writer, demo-node-ca]

KafkaTopic.partitions: [1, 4, 5, 6, 0]
KafkaTopic.replicas: [1, 2, 3, 4, 0]
KafkaTopic.config:
  - retention.ms: 700000000
  - retention.ms: soon
  - compression.type: zstd
  - segment.bytes: 1048576
  - min.insync.replicas: 1
  - min.insync.replicas: 3
  - no.such.setting: 1

KafkaUser.secretName: [elsewhere, demo-ca, demo-client-ca, Not Valid]
passwordSecret.name: [given, given, absent, demo-client-ca]
passwordSecret.key: [password, tls.key]
acls.host: [10.0.0.0/8, "*", nowhere]
resource.name: [numbers, "*", "num*", other]
ByteRate: [10000000, 0]
requestPercentage: [200, 0]
