# Generated from operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: kafkaclusters.kraftd.io
spec:
  group: kraftd.io
  names:
    kind: KafkaCluster
    plural: kafkaclusters
    shortNames:
    - kfc
    singular: kafkacluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.brokers
      name: Brokers
      type: integer
    - jsonPath: .status.readyBrokers
      name: Up
      type: integer
    - jsonPath: .status.quorum.leaderId
      name: Leader
      type: integer
    - jsonPath: .status.partitions.total
      name: Partitions
      type: integer
    - jsonPath: .status.partitions.underReplicated
      name: Under-replicated
      type: integer
    - jsonPath: .status.partitions.offline
      name: Offline
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Kafka cluster in KRaft mode.
        properties:
          spec:
            description: The cluster that is wanted. Only `replicas` is required.
            properties:
              authorization:
                description: 'Present: ACLs are enforced.'
                nullable: true
                properties:
                  superUsers:
                    description: Principals that may do anything, such as User:admin. The nodes and the operator always may.
                    items:
                      pattern: ^User:[^;]+$
                      type: string
                    type: array
                type: object
              backup:
                description: 'Present: a pod copies records, topics, ACLs and offsets to this store as they come. It restarts no node.'
                nullable: true
                properties:
                  endpoint:
                    description: The server, if it is not the cloud's own, such as http://s3.storage.svc:8333.
                    maxLength: 256
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give an endpoint such as https://s3.example.com or http://s3.storage.svc:8333, with no keys in it
                      rule: self.matches('^https?://[^[:space:]/@?#$]+(/[A-Za-z0-9._/-]*)?$')
                  region:
                    description: The region of an S3 bucket. By default the pod's AWS_REGION, or us-east-1.
                    maxLength: 64
                    nullable: true
                    pattern: ^[A-Za-z0-9_-]+$
                    type: string
                  resources:
                    description: The CPU and memory of the backup's pod.
                    properties:
                      claims:
                        items:
                          properties:
                            name:
                              type: string
                            request:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  retention:
                    description: How far back restore points reach, such as 36h or 14d, the default. The records that they need are kept.
                    maxLength: 8
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give retention as a whole number of days, hours, minutes or seconds, such as 14d or 36h
                      rule: self.matches('^[1-9][0-9]{0,4}[smhd]$')
                  secretName:
                    description: |-
                      A Secret whose entries are the cloud's environment variables, such as AWS_ACCESS_KEY_ID. Without one, the pods
                      log in as their podTemplate.serviceAccountName.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  url:
                    description: s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: give a url such as s3://bucket/path, gs://bucket/path or az://container/path, of letters, digits and . _ = -
                      rule: self.matches('^(s3|gs|az)://[a-z0-9][a-z0-9._-]*(/[A-Za-z0-9_=-][A-Za-z0-9._=-]*)*/?$')
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: 'remove region: only an s3:// url has one'
                  rule: '!has(self.region) || self.url.startsWith(''s3:'')'
              bootstrap:
                description: Whether to create a new cluster when no volume holds one.
                enum:
                - IfEmpty
                - Never
                type: string
              certificates:
                description: The cluster's CAs.
                properties:
                  clientCaSecretName:
                    description: A Secret with the tls.crt and tls.key of a CA of yours, for listeners and users.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  overlapSeconds:
                    description: How long applications get to load a new CA, and then again a new certificate. By default a week.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  replacedAt:
                    description: Any change of this text replaces the CAs that the operator made. The current time is a good value.
                    nullable: true
                    type: string
                type: object
              clusterId:
                description: |-
                  The cluster's id, as `kraftd storage random-uuid` prints one. Random by default. It cannot change once
                  the cluster has it.
                maxLength: 64
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: set clusterId to the output of `kraftd storage random-uuid`, or leave it out
                  rule: self.matches('^[A-Za-z0-9_-]{21}[AQgw]$')
              config:
                description: Kafka's settings by their own names, for every node. Only those that Kafka cannot change at run time roll them.
                properties:
                  advertised.listeners:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove advertised.listeners: the operator manages it'
                      rule: 'false'
                  authorizer.class.name:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove authorizer.class.name: the operator manages it'
                      rule: 'false'
                  broker.id:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove broker.id: the operator manages it'
                      rule: 'false'
                  broker.rack:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove broker.rack: the operator manages it'
                      rule: 'false'
                  controller.listener.names:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove controller.listener.names: the operator manages it'
                      rule: 'false'
                  controller.quorum.auto.join.enable:
                    description: 'Cannot be set: the operator manages it.'
                    type: boolean
                    x-kubernetes-validations:
                    - message: 'remove controller.quorum.auto.join.enable: the operator manages it'
                      rule: 'false'
                  controller.quorum.bootstrap.servers:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove controller.quorum.bootstrap.servers: the operator manages it'
                      rule: 'false'
                  controller.quorum.voters:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove controller.quorum.voters: the operator manages it'
                      rule: 'false'
                  cordoned.log.dirs:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove cordoned.log.dirs: the operator manages it'
                      rule: 'false'
                  follower.replication.throttled.rate:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove follower.replication.throttled.rate: the operator manages it'
                      rule: 'false'
                  inter.broker.listener.name:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove inter.broker.listener.name: the operator manages it'
                      rule: 'false'
                  leader.replication.throttled.rate:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove leader.replication.throttled.rate: the operator manages it'
                      rule: 'false'
                  listener.security.protocol.map:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove listener.security.protocol.map: the operator manages it'
                      rule: 'false'
                  listeners:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove listeners: the operator manages it'
                      rule: 'false'
                  log.dir:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove log.dir: the operator manages it'
                      rule: 'false'
                  log.dirs:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove log.dirs: the operator manages it'
                      rule: 'false'
                  metadata.log.dir:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove metadata.log.dir: the operator manages it'
                      rule: 'false'
                  metadata.max.idle.interval.ms:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove metadata.max.idle.interval.ms: the operator manages it'
                      rule: 'false'
                  node.id:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove node.id: the operator manages it'
                      rule: 'false'
                  process.roles:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove process.roles: the operator manages it'
                      rule: 'false'
                  security.inter.broker.protocol:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove security.inter.broker.protocol: the operator manages it'
                      rule: 'false'
                  super.users:
                    description: 'Cannot be set: the operator manages it.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'remove super.users: the operator manages it'
                      rule: 'false'
                type: object
                x-kubernetes-preserve-unknown-fields: true
              controllers:
                description: The metadata quorum.
                properties:
                  combined:
                    description: Whether brokers are the voters, in place of pods of their own. A change moves the quorum while it runs.
                    type: boolean
                  podTemplate:
                    description: Additions to each dedicated controller's pod.
                    properties:
                      affinity:
                        description: As in a pod.
                        nullable: true
                        properties:
                          nodeAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    preference:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - preference
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                properties:
                                  nodeSelectorTerms:
                                    items:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    type: array
                                required:
                                - nodeSelectorTerms
                                type: object
                            type: object
                          podAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                          podAntiAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                        type: object
                      annotations:
                        additionalProperties:
                          type: string
                        description: Further annotations. Those under kraftd.io/ are left out.
                        type: object
                      containers:
                        description: Sidecars, as in a pod. One with no securityContext gets no privileges.
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            nullable: true
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: 'choose another name: kraftd, kafka, volume and kraftd-agent are the operator''s containers'
                                rule: '!(self in [''kraftd'', ''kafka'', ''volume'', ''kraftd-agent''])'
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          required:
                          - image
                          - name
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      env:
                        description: Further variables for the node's process.
                        items:
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                            valueFrom:
                              properties:
                                configMapKeyRef:
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    optional:
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                                fieldRef:
                                  properties:
                                    apiVersion:
                                      type: string
                                    fieldPath:
                                      type: string
                                  required:
                                  - fieldPath
                                  type: object
                                resourceFieldRef:
                                  properties:
                                    containerName:
                                      type: string
                                    divisor:
                                      nullable: true
                                      x-kubernetes-int-or-string: true
                                    resource:
                                      type: string
                                  required:
                                  - resource
                                  type: object
                                secretKeyRef:
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    optional:
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                      imagePullSecrets:
                        description: As in a pod.
                        items:
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          type: object
                        nullable: true
                        type: array
                      initContainers:
                        description: 'As in a pod. They run before the operator''s own. With restartPolicy: Always, one stays as a sidecar.'
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            nullable: true
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: 'choose another name: kraftd, kafka, volume and kraftd-agent are the operator''s containers'
                                rule: '!(self in [''kraftd'', ''kafka'', ''volume'', ''kraftd-agent''])'
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          required:
                          - image
                          - name
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      labels:
                        additionalProperties:
                          type: string
                        description: Further labels. The operator's own win.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: As in a pod.
                        nullable: true
                        type: object
                      priorityClassName:
                        description: As in a pod.
                        nullable: true
                        type: string
                      securityContext:
                        description: |-
                          Replaces the default, which runs under the runtime's seccomp profile as user and group 1000, or as those that
                          OpenShift assigns.
                        nullable: true
                        properties:
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          fsGroup:
                            format: int64
                            type: integer
                          fsGroupChangePolicy:
                            type: string
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxChangePolicy:
                            type: string
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          supplementalGroups:
                            items:
                              format: int64
                              type: integer
                            type: array
                          supplementalGroupsPolicy:
                            type: string
                          sysctls:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      serviceAccountName:
                        description: The pod's ServiceAccount, whose token is mounted unless that account says no. By default a pod has no token.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      terminationGracePeriodSeconds:
                        description: How long a node may take to hand over its partitions and close its logs. By default 120.
                        format: int64
                        minimum: 1.0
                        nullable: true
                        type: integer
                      tolerations:
                        description: As in a pod.
                        items:
                          properties:
                            effect:
                              type: string
                            key:
                              type: string
                            operator:
                              type: string
                            tolerationSeconds:
                              format: int64
                              type: integer
                            value:
                              type: string
                          type: object
                        nullable: true
                        type: array
                      topologySpreadConstraints:
                        description: Replaces the default, which prefers different Kubernetes nodes and zones.
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            maxSkew:
                              format: int32
                              type: integer
                            minDomains:
                              format: int32
                              type: integer
                            nodeAffinityPolicy:
                              type: string
                            nodeTaintsPolicy:
                              type: string
                            topologyKey:
                              type: string
                            whenUnsatisfiable:
                              type: string
                          required:
                          - maxSkew
                          - topologyKey
                          - whenUnsatisfiable
                          type: object
                        nullable: true
                        type: array
                      volumeMounts:
                        description: Further mounts for the container that runs the node.
                        items:
                          properties:
                            mountPath:
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: give an absolute path such as /mnt/extra, with no . or .. in it
                                rule: self.matches('^(/[^/]+)+/?$') && !self.matches('/[.][.]?(/|$)')
                              - message: 'choose another path: the operator mounts /var/lib/kraftd, /var/lib/kraftd-volumes, /etc/kraftd, /etc/kraftd-tls and /tmp'
                                rule: '!self.matches(''^/(var/lib/kraftd(-volumes)?|etc/kraftd(-tls)?|tmp)(/|$)'')'
                              - message: 'choose a path further down: this one would hide the node''s own files'
                                rule: '!self.matches(''^/(etc|var(/lib)?|usr(/local(/bin)?)?|opt(/kafka(/bin|/libs)?)?)/?$'')'
                            mountPropagation:
                              type: string
                            name:
                              type: string
                            readOnly:
                              type: boolean
                            recursiveReadOnly:
                              type: string
                            subPath:
                              type: string
                            subPathExpr:
                              type: string
                          required:
                          - mountPath
                          - name
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - mountPath
                        x-kubernetes-list-type: map
                      volumes:
                        description: Further volumes, as in a pod. They hold no logs.
                        items:
                          properties:
                            awsElasticBlockStore:
                              properties:
                                fsType:
                                  type: string
                                partition:
                                  format: int32
                                  type: integer
                                readOnly:
                                  type: boolean
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            azureDisk:
                              properties:
                                cachingMode:
                                  type: string
                                diskName:
                                  type: string
                                diskURI:
                                  type: string
                                fsType:
                                  type: string
                                kind:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - diskName
                              - diskURI
                              type: object
                            azureFile:
                              properties:
                                readOnly:
                                  type: boolean
                                secretName:
                                  type: string
                                shareName:
                                  type: string
                              required:
                              - secretName
                              - shareName
                              type: object
                            cephfs:
                              properties:
                                monitors:
                                  items:
                                    type: string
                                  type: array
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretFile:
                                  type: string
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                user:
                                  type: string
                              required:
                              - monitors
                              type: object
                            cinder:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            configMap:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    type: object
                                  type: array
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - name
                              type: object
                            csi:
                              properties:
                                driver:
                                  type: string
                                fsType:
                                  type: string
                                nodePublishSecretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                readOnly:
                                  type: boolean
                                volumeAttributes:
                                  additionalProperties:
                                    type: string
                                  type: object
                              required:
                              - driver
                              type: object
                            downwardAPI:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            nullable: true
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                    required:
                                    - path
                                    type: object
                                  type: array
                              type: object
                            emptyDir:
                              properties:
                                medium:
                                  type: string
                                sizeLimit:
                                  nullable: true
                                  x-kubernetes-int-or-string: true
                              type: object
                            ephemeral:
                              properties:
                                volumeClaimTemplate:
                                  properties:
                                    metadata:
                                      properties:
                                        annotations:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        creationTimestamp:
                                          format: date-time
                                          type: string
                                        deletionGracePeriodSeconds:
                                          format: int64
                                          type: integer
                                        deletionTimestamp:
                                          format: date-time
                                          type: string
                                        finalizers:
                                          items:
                                            type: string
                                          type: array
                                        generateName:
                                          type: string
                                        generation:
                                          format: int64
                                          type: integer
                                        labels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        managedFields:
                                          items:
                                            properties:
                                              apiVersion:
                                                type: string
                                              fieldsType:
                                                type: string
                                              fieldsV1:
                                                type: object
                                              manager:
                                                type: string
                                              operation:
                                                type: string
                                              subresource:
                                                type: string
                                              time:
                                                format: date-time
                                                type: string
                                            type: object
                                          type: array
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                        ownerReferences:
                                          items:
                                            properties:
                                              apiVersion:
                                                type: string
                                              blockOwnerDeletion:
                                                type: boolean
                                              controller:
                                                type: boolean
                                              kind:
                                                type: string
                                              name:
                                                type: string
                                              uid:
                                                type: string
                                            required:
                                            - apiVersion
                                            - kind
                                            - name
                                            - uid
                                            type: object
                                          type: array
                                        resourceVersion:
                                          type: string
                                        selfLink:
                                          type: string
                                        uid:
                                          type: string
                                      type: object
                                    spec:
                                      properties:
                                        accessModes:
                                          items:
                                            type: string
                                          type: array
                                        dataSource:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                          required:
                                          - kind
                                          - name
                                          type: object
                                        dataSourceRef:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                            namespace:
                                              type: string
                                          required:
                                          - kind
                                          - name
                                          type: object
                                        resources:
                                          properties:
                                            limits:
                                              additionalProperties:
                                                x-kubernetes-int-or-string: true
                                              type: object
                                            requests:
                                              additionalProperties:
                                                x-kubernetes-int-or-string: true
                                              type: object
                                          type: object
                                        selector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        storageClassName:
                                          type: string
                                        volumeAttributesClassName:
                                          type: string
                                        volumeMode:
                                          type: string
                                        volumeName:
                                          type: string
                                      type: object
                                  required:
                                  - spec
                                  type: object
                              type: object
                            fc:
                              properties:
                                fsType:
                                  type: string
                                lun:
                                  format: int32
                                  type: integer
                                readOnly:
                                  type: boolean
                                targetWWNs:
                                  items:
                                    type: string
                                  type: array
                                wwids:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            flexVolume:
                              properties:
                                driver:
                                  type: string
                                fsType:
                                  type: string
                                options:
                                  additionalProperties:
                                    type: string
                                  type: object
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                              required:
                              - driver
                              type: object
                            flocker:
                              properties:
                                datasetName:
                                  type: string
                                datasetUUID:
                                  type: string
                              type: object
                            gcePersistentDisk:
                              properties:
                                fsType:
                                  type: string
                                partition:
                                  format: int32
                                  type: integer
                                pdName:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - pdName
                              type: object
                            gitRepo:
                              properties:
                                directory:
                                  type: string
                                repository:
                                  type: string
                                revision:
                                  type: string
                              required:
                              - repository
                              type: object
                            glusterfs:
                              properties:
                                endpoints:
                                  type: string
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - endpoints
                              - path
                              type: object
                            hostPath:
                              properties:
                                path:
                                  type: string
                                type:
                                  type: string
                              required:
                              - path
                              type: object
                            image:
                              properties:
                                pullPolicy:
                                  type: string
                                reference:
                                  type: string
                              type: object
                            iscsi:
                              properties:
                                chapAuthDiscovery:
                                  type: boolean
                                chapAuthSession:
                                  type: boolean
                                fsType:
                                  type: string
                                initiatorName:
                                  type: string
                                iqn:
                                  type: string
                                iscsiInterface:
                                  type: string
                                lun:
                                  format: int32
                                  type: integer
                                portals:
                                  items:
                                    type: string
                                  type: array
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                targetPortal:
                                  type: string
                              required:
                              - iqn
                              - lun
                              - targetPortal
                              type: object
                            name:
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: 'choose another name: data, data-*, tls, files and scratch are the operator''s volumes'
                                rule: '!(self in [''data'', ''tls'', ''files'', ''scratch'']) && !self.startsWith(''data-'')'
                            nfs:
                              properties:
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                                server:
                                  type: string
                              required:
                              - path
                              - server
                              type: object
                            persistentVolumeClaim:
                              properties:
                                claimName:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - claimName
                              type: object
                            photonPersistentDisk:
                              properties:
                                fsType:
                                  type: string
                                pdID:
                                  type: string
                              required:
                              - pdID
                              type: object
                            portworxVolume:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            projected:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                sources:
                                  items:
                                    properties:
                                      clusterTrustBundle:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          signerName:
                                            type: string
                                        required:
                                        - path
                                        type: object
                                      configMap:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - name
                                        type: object
                                      downwardAPI:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                fieldRef:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    fieldPath:
                                                      type: string
                                                  required:
                                                  - fieldPath
                                                  type: object
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                                resourceFieldRef:
                                                  properties:
                                                    containerName:
                                                      type: string
                                                    divisor:
                                                      nullable: true
                                                      x-kubernetes-int-or-string: true
                                                    resource:
                                                      type: string
                                                  required:
                                                  - resource
                                                  type: object
                                              required:
                                              - path
                                              type: object
                                            type: array
                                        type: object
                                      secret:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - name
                                        type: object
                                      serviceAccountToken:
                                        properties:
                                          audience:
                                            type: string
                                          expirationSeconds:
                                            format: int64
                                            type: integer
                                          path:
                                            type: string
                                        required:
                                        - path
                                        type: object
                                    type: object
                                  type: array
                              type: object
                            quobyte:
                              properties:
                                group:
                                  type: string
                                readOnly:
                                  type: boolean
                                registry:
                                  type: string
                                tenant:
                                  type: string
                                user:
                                  type: string
                                volume:
                                  type: string
                              required:
                              - registry
                              - volume
                              type: object
                            rbd:
                              properties:
                                fsType:
                                  type: string
                                image:
                                  type: string
                                keyring:
                                  type: string
                                monitors:
                                  items:
                                    type: string
                                  type: array
                                pool:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                user:
                                  type: string
                              required:
                              - image
                              - monitors
                              type: object
                            scaleIO:
                              properties:
                                fsType:
                                  type: string
                                gateway:
                                  type: string
                                protectionDomain:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                sslEnabled:
                                  type: boolean
                                storageMode:
                                  type: string
                                storagePool:
                                  type: string
                                system:
                                  type: string
                                volumeName:
                                  type: string
                              required:
                              - gateway
                              - secretRef
                              - system
                              type: object
                            secret:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    type: object
                                  type: array
                                optional:
                                  type: boolean
                                secretName:
                                  type: string
                              type: object
                            storageos:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                volumeName:
                                  type: string
                                volumeNamespace:
                                  type: string
                              type: object
                            vsphereVolume:
                              properties:
                                fsType:
                                  type: string
                                storagePolicyID:
                                  type: string
                                storagePolicyName:
                                  type: string
                                volumePath:
                                  type: string
                              required:
                              - volumePath
                              type: object
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                  replicas:
                    description: 'The number of voters: by default 3, or 1 for a cluster created with fewer than 3 brokers.'
                    format: int32
                    nullable: true
                    type: integer
                    x-kubernetes-validations:
                    - message: 'set controllers.replicas to 1, 3, 5 or 7: an even number survives no more faults than one fewer'
                      rule: self in [1, 3, 5, 7]
                  resources:
                    description: Each dedicated controller's CPU and memory.
                    properties:
                      claims:
                        items:
                          properties:
                            name:
                              type: string
                            request:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  storage:
                    description: Each dedicated controller's volume. Its class is by default that of the brokers.
                    properties:
                      className:
                        description: The StorageClass of new volumes; by default Kubernetes' default class.
                        nullable: true
                        type: string
                      retention:
                        description: When the claims are deleted. A pool's and the controllers' follow the top level's where they say nothing.
                        properties:
                          whenDeleted:
                            description: When the KafkaCluster is deleted. By default Retain.
                            enum:
                            - Retain
                            - Delete
                            - null
                            nullable: true
                            type: string
                          whenScaled:
                            description: When a node has been emptied and has left. By default Delete.
                            enum:
                            - Retain
                            - Delete
                            - null
                            nullable: true
                            type: string
                        type: object
                      size:
                        description: By default 10Gi for a broker and 4Gi for a new controller. Volumes grow to it, and never shrink.
                        maxLength: 32
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: give the size as a number and a unit, such as 500Mi, 10Gi or 2Ti
                          rule: self.matches('^[1-9][0-9]*([.][0-9]+)?[MGTP]i?$')
                    type: object
                type: object
                x-kubernetes-validations:
                - message: 'combined controllers run in the brokers'' pods: move storage, resources and podTemplate up to spec'
                  rule: '!has(self.combined) || !self.combined || !(has(self.storage) || has(self.resources) || has(self.podTemplate))'
              engine:
                description: 'The program that the nodes run: Kraftd, or ApacheKafka. A change rolls them, and keeps their volumes.'
                enum:
                - Kraftd
                - ApacheKafka
                type: string
              features:
                additionalProperties:
                  format: int32
                  type: integer
                description: |-
                  The levels of Kafka's other features, such as share.version. A new cluster gets Kafka's defaults for the rest. A
                  level rises only when this is edited, and cannot be lowered.
                maxProperties: 16
                type: object
              images:
                description: The images of the two programs.
                properties:
                  apacheKafka:
                    description: 'For nodes whose engine is ApacheKafka: an image with the layout of apache/kafka.'
                    maxLength: 512
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give an image such as apache/kafka:4.4.0, or leave it out
                      rule: self.matches('^[^[:space:]]+$')
                  kraftd:
                    description: 'The kraftd image: by default the one that the operator ran when it created the cluster.'
                    maxLength: 512
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give an image such as registry.example/kraftd:0.1.0, or leave it out
                      rule: self.matches('^[^[:space:]]+$')
                type: object
              listeners:
                description: |-
                  The ports for clients. By default there is one, named plain, on 9092, with no TLS and no login, for the
                  cluster's own namespace.
                items:
                  description: A port for clients.
                  properties:
                    advertisedHost:
                      description: |-
                        The host that each broker advertises, in which {id} stands for its node id. A Gateway listener's clients begin at
                        the host with `bootstrap` in that place.
                      maxLength: 253
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: give a host name such as kafka-{id}.example.com
                        rule: self.matches('^([a-z0-9.-]|[{]id[}])+$')
                    advertisedPort:
                      description: 'For a Gateway listener: the port at which clients reach the gateway. By default 443.'
                      format: uint16
                      maximum: 65535.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    annotations:
                      additionalProperties:
                        type: string
                      description: For the listener's Services and TLSRoutes. In a value, {id} stands for the node id, or for `bootstrap`.
                      type: object
                    authentication:
                      description: 'Absent: every client is `User:ANONYMOUS`. A listener that goes outside must have it.'
                      nullable: true
                      properties:
                        allowApacheKafka:
                          description: 'For OAuth: lets brokers run Apache Kafka, which takes any name that the issuer signs, even that of the nodes.'
                          type: boolean
                        allowPlaintext:
                          description: Allows passwords or tokens without TLS on a listener that goes outside, as behind a load balancer that ends TLS.
                          type: boolean
                        audience:
                          description: 'For OAuth: what a token''s audience must include.'
                          maxLength: 512
                          nullable: true
                          pattern: ^[^ ,$]+$
                          type: string
                        caSecretName:
                          description: 'For OAuth: a Secret whose ca.crt has signed the provider''s certificate. By default the public CAs count.'
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        issuer:
                          description: 'For OAuth: the provider, exactly as its tokens name it. Its keys are found through OpenID''s discovery.'
                          maxLength: 512
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: give an issuer such as https://id.example.com/realms/a
                            rule: self.matches('^https://[^ $]+$')
                        type:
                          description: |-
                            `Scram` for a password, `Tls` for a certificate from the cluster's CA for users, `ServiceAccount` for a pod's own token,
                            `OAuth` for an identity provider's, or `None` for no login.
                          enum:
                          - Scram
                          - Tls
                          - ServiceAccount
                          - OAuth
                          - None
                          type: string
                        usernameClaim:
                          description: 'For OAuth: the claim that names the user. By default `sub`.'
                          maxLength: 256
                          nullable: true
                          pattern: ^[^ $]+$
                          type: string
                      required:
                      - type
                      type: object
                      x-kubernetes-validations:
                      - message: OAuth needs the issuer and the audience that its tokens have
                        rule: self.type != 'OAuth' || (has(self.issuer) && has(self.audience))
                      - message: 'allowApacheKafka needs type: OAuth'
                        rule: self.type == 'OAuth' || !has(self.allowApacheKafka) || !self.allowApacheKafka
                      - message: 'issuer, audience, usernameClaim and caSecretName need type: OAuth'
                        rule: self.type == 'OAuth' || !(has(self.issuer) || has(self.audience) || has(self.usernameClaim) || has(self.caSecretName))
                    bootstrapNodePort:
                      description: 'For a NodePort listener: the bootstrap Service''s node port. By default Kubernetes chooses one, which then stays.'
                      format: uint16
                      maximum: 65535.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    firstAdvertisedPort:
                      description: The port that broker 0 advertises. Each other broker adds its node id.
                      format: uint16
                      maximum: 56535.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    firstNodePort:
                      description: 'For a NodePort listener: broker 0''s node port. Each other broker adds its node id. By default Kubernetes chooses.'
                      format: uint16
                      maximum: 56535.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    loadBalancerClass:
                      description: As in a Service.
                      nullable: true
                      type: string
                    name:
                      description: 'Names it in status and on Services: at most 15 lower-case letters and digits.'
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: give the listener a name of at most 15 lower-case letters and digits, other than controller, replication and http
                        rule: self.matches('^[a-z][a-z0-9]{0,14}$') && !(self in ['controller', 'replication', 'http'])
                    networkPolicyPeers:
                      description: |-
                        The peers that the cluster's NetworkPolicy admits to this port. By default, the cluster's own namespace for an
                        Internal listener with no login, and otherwise all.
                      items:
                        properties:
                          ipBlock:
                            properties:
                              cidr:
                                type: string
                              except:
                                items:
                                  type: string
                                type: array
                            required:
                            - cidr
                            type: object
                          namespaceSelector:
                            properties:
                              matchExpressions:
                                items:
                                  properties:
                                    key:
                                      type: string
                                    operator:
                                      type: string
                                    values:
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                type: object
                            type: object
                          podSelector:
                            properties:
                              matchExpressions:
                                items:
                                  properties:
                                    key:
                                      type: string
                                    operator:
                                      type: string
                                    values:
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                type: object
                            type: object
                        type: object
                      type: array
                    parentRefs:
                      description: 'For a Gateway listener: the gateways that its TLSRoutes attach to.'
                      items:
                        description: A gateway, as a route of the Gateway API names one.
                        properties:
                          group:
                            description: That kind's API group; by default gateway.networking.k8s.io.
                            maxLength: 253
                            nullable: true
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          kind:
                            description: By default Gateway. A ListenerSet is another.
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            type: string
                          name:
                            description: The Gateway's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          namespace:
                            description: Its namespace; by default the cluster's.
                            maxLength: 63
                            nullable: true
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          port:
                            description: Only its listeners on this port.
                            format: uint16
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          sectionName:
                            description: The name of one of its listeners; by default all that fit.
                            maxLength: 253
                            nullable: true
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 8
                      minItems: 1
                      type: array
                    port:
                      description: 'The port of the pods and of the Services: from 1024 up, but for 9090, 9091 and 9404.'
                      format: uint16
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                      x-kubernetes-validations:
                      - message: choose a port from 1024 to 65535, other than 9090, 9091 and 9404
                        rule: self >= 1024 && self <= 65535 && !(self in [9090, 9091, 9404])
                    sourceRanges:
                      description: The networks that the load balancers admit.
                      items:
                        type: string
                      type: array
                    tls:
                      description: 'Present: connections are encrypted.'
                      nullable: true
                      properties:
                        extraNames:
                          description: Further host names and IP addresses for the certificate.
                          items:
                            pattern: ^(\*\.)?[a-z0-9.:-]+$
                            type: string
                          type: array
                        secretName:
                          description: A Secret with tls.crt and tls.key, as cert-manager keeps one. Renewals need no restart.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: 'the operator cannot add names to a certificate of yours: remove extraNames'
                        rule: '!(has(self.secretName) && has(self.extraNames))'
                    type:
                      description: |-
                        Where a listener is reached from: `Internal`, the default, or from outside by a `NodePort`, a `LoadBalancer` or a
                        `Gateway`.
                      enum:
                      - Internal
                      - NodePort
                      - LoadBalancer
                      - Gateway
                      type: string
                  required:
                  - name
                  - port
                  type: object
                  x-kubernetes-validations:
                  - message: 'authentication by certificate needs TLS: add tls: {}'
                    rule: '!has(self.authentication) || self.authentication.type != ''Tls'' || has(self.tls)'
                  - message: 'loadBalancerClass and sourceRanges need type: LoadBalancer'
                    rule: (has(self.type) && self.type == 'LoadBalancer') || !(has(self.loadBalancerClass) || has(self.sourceRanges))
                  - message: annotations go on a listener's own Services, which an Internal listener does not have
                    rule: (has(self.type) && self.type != 'Internal') || !has(self.annotations)
                  - message: 'bootstrapNodePort and firstNodePort need type: NodePort'
                    rule: (has(self.type) && self.type == 'NodePort') || !(has(self.bootstrapNodePort) || has(self.firstNodePort))
                  - message: 'parentRefs and advertisedPort need type: Gateway'
                    rule: (has(self.type) && self.type == 'Gateway') || !(has(self.parentRefs) || has(self.advertisedPort))
                  - message: 'name the gateway, as in parentRefs: [{name: public, namespace: gateways}]'
                    rule: '!has(self.type) || self.type != ''Gateway'' || has(self.parentRefs)'
                  - message: 'a gateway tells the brokers apart by the host in the TLS handshake: add tls: {}'
                    rule: '!has(self.type) || self.type != ''Gateway'' || has(self.tls)'
                  - message: 'a gateway needs a host name for each broker: set advertisedHost to one such as kafka-{id}.example.com'
                    rule: '!has(self.type) || self.type != ''Gateway'' || (has(self.advertisedHost) && self.advertisedHost.contains(''{id}'') && !self.advertisedHost.matches(''(^|[.])[-.]|-[.]|[-.]$''))'
                  - message: 'all brokers share a gateway''s port: use advertisedPort in place of firstAdvertisedPort'
                    rule: '!has(self.type) || self.type != ''Gateway'' || !has(self.firstAdvertisedPort)'
                  - message: 'anyone outside who reaches this listener would get in: add authentication of the type Scram or Tls, or ask for that with authentication: {type: None}'
                    optionalOldSelf: true
                    rule: '!has(self.type) || self.type == ''Internal'' || has(self.authentication) || (oldSelf.hasValue() && self == oldSelf.value())'
                  - message: 'logins by password or token would leave Kubernetes unencrypted: add tls: {}, or ask for that with authentication.allowPlaintext: true'
                    optionalOldSelf: true
                    rule: '!has(self.type) || self.type == ''Internal'' || has(self.tls) || !has(self.authentication) || self.authentication.type in [''Tls'', ''None''] || (has(self.authentication.allowPlaintext) && self.authentication.allowPlaintext) || (oldSelf.hasValue() && self == oldSelf.value())'
                  - message: 'remove allowPlaintext: it is for passwords and tokens on a NodePort or LoadBalancer listener without tls'
                    rule: '!has(self.authentication) || !has(self.authentication.allowPlaintext) || !self.authentication.allowPlaintext || (!(self.authentication.type in [''Tls'', ''None'']) && !has(self.tls) && has(self.type) && self.type != ''Internal'')'
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: give each listener a port of its own
                  rule: self.all(a, self.exists_one(b, b.port == a.port))
                - message: give each Gateway listener an advertisedHost of its own
                  rule: 'self.all(a, !has(a.parentRefs) || !has(a.advertisedHost) || self.exists_one(b, has(b.parentRefs) && has(b.advertisedHost) && b.advertisedHost == a.advertisedHost && (has(b.advertisedPort) ? b.advertisedPort : 443) == (has(a.advertisedPort) ? a.advertisedPort : 443)))'
              metadataVersion:
                description: |-
                  The cluster's metadata.version, such as 4.4-IV2: by default the newest that its first image knows. It rises only
                  when this is edited, and cannot be lowered.
                maxLength: 16
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: give a metadataVersion such as 4.4-IV2, or leave it out
                  rule: self.matches('^[0-9]+[.][0-9]+-IV[0-9]+$')
              nodes:
                description: Overrides for single nodes.
                items:
                  description: What holds for one node, in place of the cluster's own fields.
                  properties:
                    engine:
                      description: 'The program that it runs: Kraftd, or ApacheKafka.'
                      enum:
                      - Kraftd
                      - ApacheKafka
                      - null
                      nullable: true
                      type: string
                    hold:
                      description: Rolls pass this node over.
                      type: boolean
                    id:
                      description: Its node.id.
                      format: int32
                      minimum: 0.0
                      type: integer
                    retire:
                      description: This node leaves, and its id stays unused. Unless there are to be fewer nodes too, a new one takes its place.
                      type: boolean
                  required:
                  - id
                  type: object
                maxItems: 1024
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              paused:
                description: While true, nothing is rolled, added, removed, moved, grown or formatted. Lost pods are still recreated.
                type: boolean
              podTemplate:
                description: Additions to each broker's pod.
                properties:
                  affinity:
                    description: As in a pod.
                    nullable: true
                    properties:
                      nodeAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                preference:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            properties:
                              nodeSelectorTerms:
                                items:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  annotations:
                    additionalProperties:
                      type: string
                    description: Further annotations. Those under kraftd.io/ are left out.
                    type: object
                  containers:
                    description: Sidecars, as in a pod. One with no securityContext gets no privileges.
                    items:
                      properties:
                        args:
                          items:
                            type: string
                          type: array
                        command:
                          items:
                            type: string
                          type: array
                        env:
                          items:
                            properties:
                              name:
                                type: string
                              value:
                                type: string
                              valueFrom:
                                properties:
                                  configMapKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                  fieldRef:
                                    properties:
                                      apiVersion:
                                        type: string
                                      fieldPath:
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  resourceFieldRef:
                                    properties:
                                      containerName:
                                        type: string
                                      divisor:
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                  secretKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                type: object
                            required:
                            - name
                            type: object
                          type: array
                        envFrom:
                          items:
                            properties:
                              configMapRef:
                                properties:
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                              prefix:
                                type: string
                              secretRef:
                                properties:
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                            type: object
                          type: array
                        image:
                          type: string
                        imagePullPolicy:
                          type: string
                        lifecycle:
                          properties:
                            postStart:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                sleep:
                                  properties:
                                    seconds:
                                      format: int64
                                      type: integer
                                  required:
                                  - seconds
                                  type: object
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                              type: object
                            preStop:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                sleep:
                                  properties:
                                    seconds:
                                      format: int64
                                      type: integer
                                  required:
                                  - seconds
                                  type: object
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                              type: object
                            stopSignal:
                              type: string
                          type: object
                        livenessProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        name:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'choose another name: kraftd, kafka, volume and kraftd-agent are the operator''s containers'
                            rule: '!(self in [''kraftd'', ''kafka'', ''volume'', ''kraftd-agent''])'
                        ports:
                          items:
                            properties:
                              containerPort:
                                format: int32
                                type: integer
                              hostIP:
                                type: string
                              hostPort:
                                format: int32
                                type: integer
                              name:
                                type: string
                              protocol:
                                type: string
                            required:
                            - containerPort
                            type: object
                          type: array
                        readinessProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        resizePolicy:
                          items:
                            properties:
                              resourceName:
                                type: string
                              restartPolicy:
                                type: string
                            required:
                            - resourceName
                            - restartPolicy
                            type: object
                          type: array
                        resources:
                          properties:
                            claims:
                              items:
                                properties:
                                  name:
                                    type: string
                                  request:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            limits:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                            requests:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                          type: object
                        restartPolicy:
                          type: string
                        securityContext:
                          properties:
                            allowPrivilegeEscalation:
                              type: boolean
                            appArmorProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            capabilities:
                              properties:
                                add:
                                  items:
                                    type: string
                                  type: array
                                drop:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            privileged:
                              type: boolean
                            procMount:
                              type: string
                            readOnlyRootFilesystem:
                              type: boolean
                            runAsGroup:
                              format: int64
                              type: integer
                            runAsNonRoot:
                              type: boolean
                            runAsUser:
                              format: int64
                              type: integer
                            seLinuxOptions:
                              properties:
                                level:
                                  type: string
                                role:
                                  type: string
                                type:
                                  type: string
                                user:
                                  type: string
                              type: object
                            seccompProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            windowsOptions:
                              properties:
                                gmsaCredentialSpec:
                                  type: string
                                gmsaCredentialSpecName:
                                  type: string
                                hostProcess:
                                  type: boolean
                                runAsUserName:
                                  type: string
                              type: object
                          type: object
                        startupProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        stdin:
                          type: boolean
                        stdinOnce:
                          type: boolean
                        terminationMessagePath:
                          type: string
                        terminationMessagePolicy:
                          type: string
                        tty:
                          type: boolean
                        volumeDevices:
                          items:
                            properties:
                              devicePath:
                                type: string
                              name:
                                type: string
                            required:
                            - devicePath
                            - name
                            type: object
                          type: array
                        volumeMounts:
                          items:
                            properties:
                              mountPath:
                                type: string
                              mountPropagation:
                                type: string
                              name:
                                type: string
                              readOnly:
                                type: boolean
                              recursiveReadOnly:
                                type: string
                              subPath:
                                type: string
                              subPathExpr:
                                type: string
                            required:
                            - mountPath
                            - name
                            type: object
                          type: array
                        workingDir:
                          type: string
                      required:
                      - image
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  env:
                    description: Further variables for the node's process.
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                        valueFrom:
                          properties:
                            configMapKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                            fieldRef:
                              properties:
                                apiVersion:
                                  type: string
                                fieldPath:
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            resourceFieldRef:
                              properties:
                                containerName:
                                  type: string
                                divisor:
                                  nullable: true
                                  x-kubernetes-int-or-string: true
                                resource:
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  imagePullSecrets:
                    description: As in a pod.
                    items:
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    nullable: true
                    type: array
                  initContainers:
                    description: 'As in a pod. They run before the operator''s own. With restartPolicy: Always, one stays as a sidecar.'
                    items:
                      properties:
                        args:
                          items:
                            type: string
                          type: array
                        command:
                          items:
                            type: string
                          type: array
                        env:
                          items:
                            properties:
                              name:
                                type: string
                              value:
                                type: string
                              valueFrom:
                                properties:
                                  configMapKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                  fieldRef:
                                    properties:
                                      apiVersion:
                                        type: string
                                      fieldPath:
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  resourceFieldRef:
                                    properties:
                                      containerName:
                                        type: string
                                      divisor:
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                  secretKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                type: object
                            required:
                            - name
                            type: object
                          type: array
                        envFrom:
                          items:
                            properties:
                              configMapRef:
                                properties:
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                              prefix:
                                type: string
                              secretRef:
                                properties:
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                            type: object
                          type: array
                        image:
                          type: string
                        imagePullPolicy:
                          type: string
                        lifecycle:
                          properties:
                            postStart:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                sleep:
                                  properties:
                                    seconds:
                                      format: int64
                                      type: integer
                                  required:
                                  - seconds
                                  type: object
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                              type: object
                            preStop:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                sleep:
                                  properties:
                                    seconds:
                                      format: int64
                                      type: integer
                                  required:
                                  - seconds
                                  type: object
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                              type: object
                            stopSignal:
                              type: string
                          type: object
                        livenessProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        name:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'choose another name: kraftd, kafka, volume and kraftd-agent are the operator''s containers'
                            rule: '!(self in [''kraftd'', ''kafka'', ''volume'', ''kraftd-agent''])'
                        ports:
                          items:
                            properties:
                              containerPort:
                                format: int32
                                type: integer
                              hostIP:
                                type: string
                              hostPort:
                                format: int32
                                type: integer
                              name:
                                type: string
                              protocol:
                                type: string
                            required:
                            - containerPort
                            type: object
                          type: array
                        readinessProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        resizePolicy:
                          items:
                            properties:
                              resourceName:
                                type: string
                              restartPolicy:
                                type: string
                            required:
                            - resourceName
                            - restartPolicy
                            type: object
                          type: array
                        resources:
                          properties:
                            claims:
                              items:
                                properties:
                                  name:
                                    type: string
                                  request:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            limits:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                            requests:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                          type: object
                        restartPolicy:
                          type: string
                        securityContext:
                          properties:
                            allowPrivilegeEscalation:
                              type: boolean
                            appArmorProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            capabilities:
                              properties:
                                add:
                                  items:
                                    type: string
                                  type: array
                                drop:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            privileged:
                              type: boolean
                            procMount:
                              type: string
                            readOnlyRootFilesystem:
                              type: boolean
                            runAsGroup:
                              format: int64
                              type: integer
                            runAsNonRoot:
                              type: boolean
                            runAsUser:
                              format: int64
                              type: integer
                            seLinuxOptions:
                              properties:
                                level:
                                  type: string
                                role:
                                  type: string
                                type:
                                  type: string
                                user:
                                  type: string
                              type: object
                            seccompProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            windowsOptions:
                              properties:
                                gmsaCredentialSpec:
                                  type: string
                                gmsaCredentialSpecName:
                                  type: string
                                hostProcess:
                                  type: boolean
                                runAsUserName:
                                  type: string
                              type: object
                          type: object
                        startupProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        stdin:
                          type: boolean
                        stdinOnce:
                          type: boolean
                        terminationMessagePath:
                          type: string
                        terminationMessagePolicy:
                          type: string
                        tty:
                          type: boolean
                        volumeDevices:
                          items:
                            properties:
                              devicePath:
                                type: string
                              name:
                                type: string
                            required:
                            - devicePath
                            - name
                            type: object
                          type: array
                        volumeMounts:
                          items:
                            properties:
                              mountPath:
                                type: string
                              mountPropagation:
                                type: string
                              name:
                                type: string
                              readOnly:
                                type: boolean
                              recursiveReadOnly:
                                type: string
                              subPath:
                                type: string
                              subPathExpr:
                                type: string
                            required:
                            - mountPath
                            - name
                            type: object
                          type: array
                        workingDir:
                          type: string
                      required:
                      - image
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  labels:
                    additionalProperties:
                      type: string
                    description: Further labels. The operator's own win.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: As in a pod.
                    nullable: true
                    type: object
                  priorityClassName:
                    description: As in a pod.
                    nullable: true
                    type: string
                  securityContext:
                    description: |-
                      Replaces the default, which runs under the runtime's seccomp profile as user and group 1000, or as those that
                      OpenShift assigns.
                    nullable: true
                    properties:
                      appArmorProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      fsGroup:
                        format: int64
                        type: integer
                      fsGroupChangePolicy:
                        type: string
                      runAsGroup:
                        format: int64
                        type: integer
                      runAsNonRoot:
                        type: boolean
                      runAsUser:
                        format: int64
                        type: integer
                      seLinuxChangePolicy:
                        type: string
                      seLinuxOptions:
                        properties:
                          level:
                            type: string
                          role:
                            type: string
                          type:
                            type: string
                          user:
                            type: string
                        type: object
                      seccompProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      supplementalGroups:
                        items:
                          format: int64
                          type: integer
                        type: array
                      supplementalGroupsPolicy:
                        type: string
                      sysctls:
                        items:
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        type: array
                      windowsOptions:
                        properties:
                          gmsaCredentialSpec:
                            type: string
                          gmsaCredentialSpecName:
                            type: string
                          hostProcess:
                            type: boolean
                          runAsUserName:
                            type: string
                        type: object
                    type: object
                  serviceAccountName:
                    description: The pod's ServiceAccount, whose token is mounted unless that account says no. By default a pod has no token.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  terminationGracePeriodSeconds:
                    description: How long a node may take to hand over its partitions and close its logs. By default 120.
                    format: int64
                    minimum: 1.0
                    nullable: true
                    type: integer
                  tolerations:
                    description: As in a pod.
                    items:
                      properties:
                        effect:
                          type: string
                        key:
                          type: string
                        operator:
                          type: string
                        tolerationSeconds:
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    nullable: true
                    type: array
                  topologySpreadConstraints:
                    description: Replaces the default, which prefers different Kubernetes nodes and zones.
                    items:
                      properties:
                        labelSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        matchLabelKeys:
                          items:
                            type: string
                          type: array
                        maxSkew:
                          format: int32
                          type: integer
                        minDomains:
                          format: int32
                          type: integer
                        nodeAffinityPolicy:
                          type: string
                        nodeTaintsPolicy:
                          type: string
                        topologyKey:
                          type: string
                        whenUnsatisfiable:
                          type: string
                      required:
                      - maxSkew
                      - topologyKey
                      - whenUnsatisfiable
                      type: object
                    nullable: true
                    type: array
                  volumeMounts:
                    description: Further mounts for the container that runs the node.
                    items:
                      properties:
                        mountPath:
                          maxLength: 512
                          type: string
                          x-kubernetes-validations:
                          - message: give an absolute path such as /mnt/extra, with no . or .. in it
                            rule: self.matches('^(/[^/]+)+/?$') && !self.matches('/[.][.]?(/|$)')
                          - message: 'choose another path: the operator mounts /var/lib/kraftd, /var/lib/kraftd-volumes, /etc/kraftd, /etc/kraftd-tls and /tmp'
                            rule: '!self.matches(''^/(var/lib/kraftd(-volumes)?|etc/kraftd(-tls)?|tmp)(/|$)'')'
                          - message: 'choose a path further down: this one would hide the node''s own files'
                            rule: '!self.matches(''^/(etc|var(/lib)?|usr(/local(/bin)?)?|opt(/kafka(/bin|/libs)?)?)/?$'')'
                        mountPropagation:
                          type: string
                        name:
                          type: string
                        readOnly:
                          type: boolean
                        recursiveReadOnly:
                          type: string
                        subPath:
                          type: string
                        subPathExpr:
                          type: string
                      required:
                      - mountPath
                      - name
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - mountPath
                    x-kubernetes-list-type: map
                  volumes:
                    description: Further volumes, as in a pod. They hold no logs.
                    items:
                      properties:
                        awsElasticBlockStore:
                          properties:
                            fsType:
                              type: string
                            partition:
                              format: int32
                              type: integer
                            readOnly:
                              type: boolean
                            volumeID:
                              type: string
                          required:
                          - volumeID
                          type: object
                        azureDisk:
                          properties:
                            cachingMode:
                              type: string
                            diskName:
                              type: string
                            diskURI:
                              type: string
                            fsType:
                              type: string
                            kind:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - diskName
                          - diskURI
                          type: object
                        azureFile:
                          properties:
                            readOnly:
                              type: boolean
                            secretName:
                              type: string
                            shareName:
                              type: string
                          required:
                          - secretName
                          - shareName
                          type: object
                        cephfs:
                          properties:
                            monitors:
                              items:
                                type: string
                              type: array
                            path:
                              type: string
                            readOnly:
                              type: boolean
                            secretFile:
                              type: string
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            user:
                              type: string
                          required:
                          - monitors
                          type: object
                        cinder:
                          properties:
                            fsType:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            volumeID:
                              type: string
                          required:
                          - volumeID
                          type: object
                        configMap:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            items:
                              items:
                                properties:
                                  key:
                                    type: string
                                  mode:
                                    format: int32
                                    type: integer
                                  path:
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              type: array
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - name
                          type: object
                        csi:
                          properties:
                            driver:
                              type: string
                            fsType:
                              type: string
                            nodePublishSecretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            readOnly:
                              type: boolean
                            volumeAttributes:
                              additionalProperties:
                                type: string
                              type: object
                          required:
                          - driver
                          type: object
                        downwardAPI:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            items:
                              items:
                                properties:
                                  fieldRef:
                                    properties:
                                      apiVersion:
                                        type: string
                                      fieldPath:
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  mode:
                                    format: int32
                                    type: integer
                                  path:
                                    type: string
                                  resourceFieldRef:
                                    properties:
                                      containerName:
                                        type: string
                                      divisor:
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                required:
                                - path
                                type: object
                              type: array
                          type: object
                        emptyDir:
                          properties:
                            medium:
                              type: string
                            sizeLimit:
                              nullable: true
                              x-kubernetes-int-or-string: true
                          type: object
                        ephemeral:
                          properties:
                            volumeClaimTemplate:
                              properties:
                                metadata:
                                  properties:
                                    annotations:
                                      additionalProperties:
                                        type: string
                                      type: object
                                    creationTimestamp:
                                      format: date-time
                                      type: string
                                    deletionGracePeriodSeconds:
                                      format: int64
                                      type: integer
                                    deletionTimestamp:
                                      format: date-time
                                      type: string
                                    finalizers:
                                      items:
                                        type: string
                                      type: array
                                    generateName:
                                      type: string
                                    generation:
                                      format: int64
                                      type: integer
                                    labels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                    managedFields:
                                      items:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldsType:
                                            type: string
                                          fieldsV1:
                                            type: object
                                          manager:
                                            type: string
                                          operation:
                                            type: string
                                          subresource:
                                            type: string
                                          time:
                                            format: date-time
                                            type: string
                                        type: object
                                      type: array
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    ownerReferences:
                                      items:
                                        properties:
                                          apiVersion:
                                            type: string
                                          blockOwnerDeletion:
                                            type: boolean
                                          controller:
                                            type: boolean
                                          kind:
                                            type: string
                                          name:
                                            type: string
                                          uid:
                                            type: string
                                        required:
                                        - apiVersion
                                        - kind
                                        - name
                                        - uid
                                        type: object
                                      type: array
                                    resourceVersion:
                                      type: string
                                    selfLink:
                                      type: string
                                    uid:
                                      type: string
                                  type: object
                                spec:
                                  properties:
                                    accessModes:
                                      items:
                                        type: string
                                      type: array
                                    dataSource:
                                      properties:
                                        apiGroup:
                                          type: string
                                        kind:
                                          type: string
                                        name:
                                          type: string
                                      required:
                                      - kind
                                      - name
                                      type: object
                                    dataSourceRef:
                                      properties:
                                        apiGroup:
                                          type: string
                                        kind:
                                          type: string
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                      required:
                                      - kind
                                      - name
                                      type: object
                                    resources:
                                      properties:
                                        limits:
                                          additionalProperties:
                                            x-kubernetes-int-or-string: true
                                          type: object
                                        requests:
                                          additionalProperties:
                                            x-kubernetes-int-or-string: true
                                          type: object
                                      type: object
                                    selector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    storageClassName:
                                      type: string
                                    volumeAttributesClassName:
                                      type: string
                                    volumeMode:
                                      type: string
                                    volumeName:
                                      type: string
                                  type: object
                              required:
                              - spec
                              type: object
                          type: object
                        fc:
                          properties:
                            fsType:
                              type: string
                            lun:
                              format: int32
                              type: integer
                            readOnly:
                              type: boolean
                            targetWWNs:
                              items:
                                type: string
                              type: array
                            wwids:
                              items:
                                type: string
                              type: array
                          type: object
                        flexVolume:
                          properties:
                            driver:
                              type: string
                            fsType:
                              type: string
                            options:
                              additionalProperties:
                                type: string
                              type: object
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                          required:
                          - driver
                          type: object
                        flocker:
                          properties:
                            datasetName:
                              type: string
                            datasetUUID:
                              type: string
                          type: object
                        gcePersistentDisk:
                          properties:
                            fsType:
                              type: string
                            partition:
                              format: int32
                              type: integer
                            pdName:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - pdName
                          type: object
                        gitRepo:
                          properties:
                            directory:
                              type: string
                            repository:
                              type: string
                            revision:
                              type: string
                          required:
                          - repository
                          type: object
                        glusterfs:
                          properties:
                            endpoints:
                              type: string
                            path:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - endpoints
                          - path
                          type: object
                        hostPath:
                          properties:
                            path:
                              type: string
                            type:
                              type: string
                          required:
                          - path
                          type: object
                        image:
                          properties:
                            pullPolicy:
                              type: string
                            reference:
                              type: string
                          type: object
                        iscsi:
                          properties:
                            chapAuthDiscovery:
                              type: boolean
                            chapAuthSession:
                              type: boolean
                            fsType:
                              type: string
                            initiatorName:
                              type: string
                            iqn:
                              type: string
                            iscsiInterface:
                              type: string
                            lun:
                              format: int32
                              type: integer
                            portals:
                              items:
                                type: string
                              type: array
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            targetPortal:
                              type: string
                          required:
                          - iqn
                          - lun
                          - targetPortal
                          type: object
                        name:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: 'choose another name: data, data-*, tls, files and scratch are the operator''s volumes'
                            rule: '!(self in [''data'', ''tls'', ''files'', ''scratch'']) && !self.startsWith(''data-'')'
                        nfs:
                          properties:
                            path:
                              type: string
                            readOnly:
                              type: boolean
                            server:
                              type: string
                          required:
                          - path
                          - server
                          type: object
                        persistentVolumeClaim:
                          properties:
                            claimName:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - claimName
                          type: object
                        photonPersistentDisk:
                          properties:
                            fsType:
                              type: string
                            pdID:
                              type: string
                          required:
                          - pdID
                          type: object
                        portworxVolume:
                          properties:
                            fsType:
                              type: string
                            readOnly:
                              type: boolean
                            volumeID:
                              type: string
                          required:
                          - volumeID
                          type: object
                        projected:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            sources:
                              items:
                                properties:
                                  clusterTrustBundle:
                                    properties:
                                      labelSelector:
                                        properties:
                                          matchExpressions:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            type: object
                                        type: object
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                      path:
                                        type: string
                                      signerName:
                                        type: string
                                    required:
                                    - path
                                    type: object
                                  configMap:
                                    properties:
                                      items:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - key
                                          - path
                                          type: object
                                        type: array
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  downwardAPI:
                                    properties:
                                      items:
                                        items:
                                          properties:
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  nullable: true
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                          required:
                                          - path
                                          type: object
                                        type: array
                                    type: object
                                  secret:
                                    properties:
                                      items:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - key
                                          - path
                                          type: object
                                        type: array
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  serviceAccountToken:
                                    properties:
                                      audience:
                                        type: string
                                      expirationSeconds:
                                        format: int64
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - path
                                    type: object
                                type: object
                              type: array
                          type: object
                        quobyte:
                          properties:
                            group:
                              type: string
                            readOnly:
                              type: boolean
                            registry:
                              type: string
                            tenant:
                              type: string
                            user:
                              type: string
                            volume:
                              type: string
                          required:
                          - registry
                          - volume
                          type: object
                        rbd:
                          properties:
                            fsType:
                              type: string
                            image:
                              type: string
                            keyring:
                              type: string
                            monitors:
                              items:
                                type: string
                              type: array
                            pool:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            user:
                              type: string
                          required:
                          - image
                          - monitors
                          type: object
                        scaleIO:
                          properties:
                            fsType:
                              type: string
                            gateway:
                              type: string
                            protectionDomain:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            sslEnabled:
                              type: boolean
                            storageMode:
                              type: string
                            storagePool:
                              type: string
                            system:
                              type: string
                            volumeName:
                              type: string
                          required:
                          - gateway
                          - secretRef
                          - system
                          type: object
                        secret:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            items:
                              items:
                                properties:
                                  key:
                                    type: string
                                  mode:
                                    format: int32
                                    type: integer
                                  path:
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              type: array
                            optional:
                              type: boolean
                            secretName:
                              type: string
                          type: object
                        storageos:
                          properties:
                            fsType:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            volumeName:
                              type: string
                            volumeNamespace:
                              type: string
                          type: object
                        vsphereVolume:
                          properties:
                            fsType:
                              type: string
                            storagePolicyID:
                              type: string
                            storagePolicyName:
                              type: string
                            volumePath:
                              type: string
                          required:
                          - volumePath
                          type: object
                      required:
                      - name
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              pools:
                description: Further brokers, with volumes, resources or settings of their own.
                items:
                  description: Further brokers. What a pool leaves out is the top level's.
                  properties:
                    config:
                      description: Kafka's settings for its brokers, over those in spec.config.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    engine:
                      description: 'The program that its brokers run: Kraftd, or ApacheKafka.'
                      enum:
                      - Kraftd
                      - ApacheKafka
                      - null
                      nullable: true
                      type: string
                    name:
                      description: Its pods are CLUSTER-NAME-ID. Another name is another pool, to which every partition is moved.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: give the pool a name of lower-case letters, digits and dashes, starting with a letter, other than broker, controller and bootstrap
                        rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$') && !(self in ['broker', 'controller']) && !self.startsWith('bootstrap')
                    podTemplate:
                      description: Additions to its brokers' pods, in place of the top level's.
                      nullable: true
                      properties:
                        affinity:
                          description: As in a pod.
                          nullable: true
                          properties:
                            nodeAffinity:
                              properties:
                                preferredDuringSchedulingIgnoredDuringExecution:
                                  items:
                                    properties:
                                      preference:
                                        properties:
                                          matchExpressions:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchFields:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                        type: object
                                      weight:
                                        format: int32
                                        type: integer
                                    required:
                                    - preference
                                    - weight
                                    type: object
                                  type: array
                                requiredDuringSchedulingIgnoredDuringExecution:
                                  properties:
                                    nodeSelectorTerms:
                                      items:
                                        properties:
                                          matchExpressions:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchFields:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                        type: object
                                      type: array
                                  required:
                                  - nodeSelectorTerms
                                  type: object
                              type: object
                            podAffinity:
                              properties:
                                preferredDuringSchedulingIgnoredDuringExecution:
                                  items:
                                    properties:
                                      podAffinityTerm:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          namespaces:
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      weight:
                                        format: int32
                                        type: integer
                                    required:
                                    - podAffinityTerm
                                    - weight
                                    type: object
                                  type: array
                                requiredDuringSchedulingIgnoredDuringExecution:
                                  items:
                                    properties:
                                      labelSelector:
                                        properties:
                                          matchExpressions:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            type: object
                                        type: object
                                      matchLabelKeys:
                                        items:
                                          type: string
                                        type: array
                                      mismatchLabelKeys:
                                        items:
                                          type: string
                                        type: array
                                      namespaceSelector:
                                        properties:
                                          matchExpressions:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            type: object
                                        type: object
                                      namespaces:
                                        items:
                                          type: string
                                        type: array
                                      topologyKey:
                                        type: string
                                    required:
                                    - topologyKey
                                    type: object
                                  type: array
                              type: object
                            podAntiAffinity:
                              properties:
                                preferredDuringSchedulingIgnoredDuringExecution:
                                  items:
                                    properties:
                                      podAffinityTerm:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          namespaces:
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      weight:
                                        format: int32
                                        type: integer
                                    required:
                                    - podAffinityTerm
                                    - weight
                                    type: object
                                  type: array
                                requiredDuringSchedulingIgnoredDuringExecution:
                                  items:
                                    properties:
                                      labelSelector:
                                        properties:
                                          matchExpressions:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            type: object
                                        type: object
                                      matchLabelKeys:
                                        items:
                                          type: string
                                        type: array
                                      mismatchLabelKeys:
                                        items:
                                          type: string
                                        type: array
                                      namespaceSelector:
                                        properties:
                                          matchExpressions:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            type: object
                                        type: object
                                      namespaces:
                                        items:
                                          type: string
                                        type: array
                                      topologyKey:
                                        type: string
                                    required:
                                    - topologyKey
                                    type: object
                                  type: array
                              type: object
                          type: object
                        annotations:
                          additionalProperties:
                            type: string
                          description: Further annotations. Those under kraftd.io/ are left out.
                          type: object
                        containers:
                          description: Sidecars, as in a pod. One with no securityContext gets no privileges.
                          items:
                            properties:
                              args:
                                items:
                                  type: string
                                type: array
                              command:
                                items:
                                  type: string
                                type: array
                              env:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                    valueFrom:
                                      properties:
                                        configMapKeyRef:
                                          properties:
                                            key:
                                              type: string
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - key
                                          - name
                                          type: object
                                        fieldRef:
                                          properties:
                                            apiVersion:
                                              type: string
                                            fieldPath:
                                              type: string
                                          required:
                                          - fieldPath
                                          type: object
                                        resourceFieldRef:
                                          properties:
                                            containerName:
                                              type: string
                                            divisor:
                                              nullable: true
                                              x-kubernetes-int-or-string: true
                                            resource:
                                              type: string
                                          required:
                                          - resource
                                          type: object
                                        secretKeyRef:
                                          properties:
                                            key:
                                              type: string
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - key
                                          - name
                                          type: object
                                      type: object
                                  required:
                                  - name
                                  type: object
                                type: array
                              envFrom:
                                items:
                                  properties:
                                    configMapRef:
                                      properties:
                                        name:
                                          type: string
                                        optional:
                                          type: boolean
                                      required:
                                      - name
                                      type: object
                                    prefix:
                                      type: string
                                    secretRef:
                                      properties:
                                        name:
                                          type: string
                                        optional:
                                          type: boolean
                                      required:
                                      - name
                                      type: object
                                  type: object
                                type: array
                              image:
                                type: string
                              imagePullPolicy:
                                type: string
                              lifecycle:
                                properties:
                                  postStart:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      sleep:
                                        properties:
                                          seconds:
                                            format: int64
                                            type: integer
                                        required:
                                        - seconds
                                        type: object
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                    type: object
                                  preStop:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      sleep:
                                        properties:
                                          seconds:
                                            format: int64
                                            type: integer
                                        required:
                                        - seconds
                                        type: object
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                    type: object
                                  stopSignal:
                                    type: string
                                type: object
                              livenessProbe:
                                properties:
                                  exec:
                                    properties:
                                      command:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  failureThreshold:
                                    format: int32
                                    type: integer
                                  grpc:
                                    properties:
                                      port:
                                        format: int32
                                        type: integer
                                      service:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  httpGet:
                                    properties:
                                      host:
                                        type: string
                                      httpHeaders:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            value:
                                              type: string
                                          required:
                                          - name
                                          - value
                                          type: object
                                        type: array
                                      path:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                      scheme:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  initialDelaySeconds:
                                    format: int32
                                    type: integer
                                  periodSeconds:
                                    format: int32
                                    type: integer
                                  successThreshold:
                                    format: int32
                                    type: integer
                                  tcpSocket:
                                    properties:
                                      host:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - port
                                    type: object
                                  terminationGracePeriodSeconds:
                                    format: int64
                                    type: integer
                                  timeoutSeconds:
                                    format: int32
                                    type: integer
                                type: object
                              name:
                                maxLength: 63
                                type: string
                                x-kubernetes-validations:
                                - message: 'choose another name: kraftd, kafka, volume and kraftd-agent are the operator''s containers'
                                  rule: '!(self in [''kraftd'', ''kafka'', ''volume'', ''kraftd-agent''])'
                              ports:
                                items:
                                  properties:
                                    containerPort:
                                      format: int32
                                      type: integer
                                    hostIP:
                                      type: string
                                    hostPort:
                                      format: int32
                                      type: integer
                                    name:
                                      type: string
                                    protocol:
                                      type: string
                                  required:
                                  - containerPort
                                  type: object
                                type: array
                              readinessProbe:
                                properties:
                                  exec:
                                    properties:
                                      command:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  failureThreshold:
                                    format: int32
                                    type: integer
                                  grpc:
                                    properties:
                                      port:
                                        format: int32
                                        type: integer
                                      service:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  httpGet:
                                    properties:
                                      host:
                                        type: string
                                      httpHeaders:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            value:
                                              type: string
                                          required:
                                          - name
                                          - value
                                          type: object
                                        type: array
                                      path:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                      scheme:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  initialDelaySeconds:
                                    format: int32
                                    type: integer
                                  periodSeconds:
                                    format: int32
                                    type: integer
                                  successThreshold:
                                    format: int32
                                    type: integer
                                  tcpSocket:
                                    properties:
                                      host:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - port
                                    type: object
                                  terminationGracePeriodSeconds:
                                    format: int64
                                    type: integer
                                  timeoutSeconds:
                                    format: int32
                                    type: integer
                                type: object
                              resizePolicy:
                                items:
                                  properties:
                                    resourceName:
                                      type: string
                                    restartPolicy:
                                      type: string
                                  required:
                                  - resourceName
                                  - restartPolicy
                                  type: object
                                type: array
                              resources:
                                properties:
                                  claims:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        request:
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    type: array
                                  limits:
                                    additionalProperties:
                                      x-kubernetes-int-or-string: true
                                    type: object
                                  requests:
                                    additionalProperties:
                                      x-kubernetes-int-or-string: true
                                    type: object
                                type: object
                              restartPolicy:
                                type: string
                              securityContext:
                                properties:
                                  allowPrivilegeEscalation:
                                    type: boolean
                                  appArmorProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    required:
                                    - type
                                    type: object
                                  capabilities:
                                    properties:
                                      add:
                                        items:
                                          type: string
                                        type: array
                                      drop:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  privileged:
                                    type: boolean
                                  procMount:
                                    type: string
                                  readOnlyRootFilesystem:
                                    type: boolean
                                  runAsGroup:
                                    format: int64
                                    type: integer
                                  runAsNonRoot:
                                    type: boolean
                                  runAsUser:
                                    format: int64
                                    type: integer
                                  seLinuxOptions:
                                    properties:
                                      level:
                                        type: string
                                      role:
                                        type: string
                                      type:
                                        type: string
                                      user:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    required:
                                    - type
                                    type: object
                                  windowsOptions:
                                    properties:
                                      gmsaCredentialSpec:
                                        type: string
                                      gmsaCredentialSpecName:
                                        type: string
                                      hostProcess:
                                        type: boolean
                                      runAsUserName:
                                        type: string
                                    type: object
                                type: object
                              startupProbe:
                                properties:
                                  exec:
                                    properties:
                                      command:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  failureThreshold:
                                    format: int32
                                    type: integer
                                  grpc:
                                    properties:
                                      port:
                                        format: int32
                                        type: integer
                                      service:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  httpGet:
                                    properties:
                                      host:
                                        type: string
                                      httpHeaders:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            value:
                                              type: string
                                          required:
                                          - name
                                          - value
                                          type: object
                                        type: array
                                      path:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                      scheme:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  initialDelaySeconds:
                                    format: int32
                                    type: integer
                                  periodSeconds:
                                    format: int32
                                    type: integer
                                  successThreshold:
                                    format: int32
                                    type: integer
                                  tcpSocket:
                                    properties:
                                      host:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - port
                                    type: object
                                  terminationGracePeriodSeconds:
                                    format: int64
                                    type: integer
                                  timeoutSeconds:
                                    format: int32
                                    type: integer
                                type: object
                              stdin:
                                type: boolean
                              stdinOnce:
                                type: boolean
                              terminationMessagePath:
                                type: string
                              terminationMessagePolicy:
                                type: string
                              tty:
                                type: boolean
                              volumeDevices:
                                items:
                                  properties:
                                    devicePath:
                                      type: string
                                    name:
                                      type: string
                                  required:
                                  - devicePath
                                  - name
                                  type: object
                                type: array
                              volumeMounts:
                                items:
                                  properties:
                                    mountPath:
                                      type: string
                                    mountPropagation:
                                      type: string
                                    name:
                                      type: string
                                    readOnly:
                                      type: boolean
                                    recursiveReadOnly:
                                      type: string
                                    subPath:
                                      type: string
                                    subPathExpr:
                                      type: string
                                  required:
                                  - mountPath
                                  - name
                                  type: object
                                type: array
                              workingDir:
                                type: string
                            required:
                            - image
                            - name
                            type: object
                          maxItems: 16
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        env:
                          description: Further variables for the node's process.
                          items:
                            properties:
                              name:
                                type: string
                              value:
                                type: string
                              valueFrom:
                                properties:
                                  configMapKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                  fieldRef:
                                    properties:
                                      apiVersion:
                                        type: string
                                      fieldPath:
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  resourceFieldRef:
                                    properties:
                                      containerName:
                                        type: string
                                      divisor:
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                  secretKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                type: object
                            required:
                            - name
                            type: object
                          type: array
                        imagePullSecrets:
                          description: As in a pod.
                          items:
                            properties:
                              name:
                                type: string
                            required:
                            - name
                            type: object
                          nullable: true
                          type: array
                        initContainers:
                          description: 'As in a pod. They run before the operator''s own. With restartPolicy: Always, one stays as a sidecar.'
                          items:
                            properties:
                              args:
                                items:
                                  type: string
                                type: array
                              command:
                                items:
                                  type: string
                                type: array
                              env:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                    valueFrom:
                                      properties:
                                        configMapKeyRef:
                                          properties:
                                            key:
                                              type: string
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - key
                                          - name
                                          type: object
                                        fieldRef:
                                          properties:
                                            apiVersion:
                                              type: string
                                            fieldPath:
                                              type: string
                                          required:
                                          - fieldPath
                                          type: object
                                        resourceFieldRef:
                                          properties:
                                            containerName:
                                              type: string
                                            divisor:
                                              nullable: true
                                              x-kubernetes-int-or-string: true
                                            resource:
                                              type: string
                                          required:
                                          - resource
                                          type: object
                                        secretKeyRef:
                                          properties:
                                            key:
                                              type: string
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - key
                                          - name
                                          type: object
                                      type: object
                                  required:
                                  - name
                                  type: object
                                type: array
                              envFrom:
                                items:
                                  properties:
                                    configMapRef:
                                      properties:
                                        name:
                                          type: string
                                        optional:
                                          type: boolean
                                      required:
                                      - name
                                      type: object
                                    prefix:
                                      type: string
                                    secretRef:
                                      properties:
                                        name:
                                          type: string
                                        optional:
                                          type: boolean
                                      required:
                                      - name
                                      type: object
                                  type: object
                                type: array
                              image:
                                type: string
                              imagePullPolicy:
                                type: string
                              lifecycle:
                                properties:
                                  postStart:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      sleep:
                                        properties:
                                          seconds:
                                            format: int64
                                            type: integer
                                        required:
                                        - seconds
                                        type: object
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                    type: object
                                  preStop:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      sleep:
                                        properties:
                                          seconds:
                                            format: int64
                                            type: integer
                                        required:
                                        - seconds
                                        type: object
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                    type: object
                                  stopSignal:
                                    type: string
                                type: object
                              livenessProbe:
                                properties:
                                  exec:
                                    properties:
                                      command:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  failureThreshold:
                                    format: int32
                                    type: integer
                                  grpc:
                                    properties:
                                      port:
                                        format: int32
                                        type: integer
                                      service:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  httpGet:
                                    properties:
                                      host:
                                        type: string
                                      httpHeaders:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            value:
                                              type: string
                                          required:
                                          - name
                                          - value
                                          type: object
                                        type: array
                                      path:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                      scheme:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  initialDelaySeconds:
                                    format: int32
                                    type: integer
                                  periodSeconds:
                                    format: int32
                                    type: integer
                                  successThreshold:
                                    format: int32
                                    type: integer
                                  tcpSocket:
                                    properties:
                                      host:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - port
                                    type: object
                                  terminationGracePeriodSeconds:
                                    format: int64
                                    type: integer
                                  timeoutSeconds:
                                    format: int32
                                    type: integer
                                type: object
                              name:
                                maxLength: 63
                                type: string
                                x-kubernetes-validations:
                                - message: 'choose another name: kraftd, kafka, volume and kraftd-agent are the operator''s containers'
                                  rule: '!(self in [''kraftd'', ''kafka'', ''volume'', ''kraftd-agent''])'
                              ports:
                                items:
                                  properties:
                                    containerPort:
                                      format: int32
                                      type: integer
                                    hostIP:
                                      type: string
                                    hostPort:
                                      format: int32
                                      type: integer
                                    name:
                                      type: string
                                    protocol:
                                      type: string
                                  required:
                                  - containerPort
                                  type: object
                                type: array
                              readinessProbe:
                                properties:
                                  exec:
                                    properties:
                                      command:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  failureThreshold:
                                    format: int32
                                    type: integer
                                  grpc:
                                    properties:
                                      port:
                                        format: int32
                                        type: integer
                                      service:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  httpGet:
                                    properties:
                                      host:
                                        type: string
                                      httpHeaders:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            value:
                                              type: string
                                          required:
                                          - name
                                          - value
                                          type: object
                                        type: array
                                      path:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                      scheme:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  initialDelaySeconds:
                                    format: int32
                                    type: integer
                                  periodSeconds:
                                    format: int32
                                    type: integer
                                  successThreshold:
                                    format: int32
                                    type: integer
                                  tcpSocket:
                                    properties:
                                      host:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - port
                                    type: object
                                  terminationGracePeriodSeconds:
                                    format: int64
                                    type: integer
                                  timeoutSeconds:
                                    format: int32
                                    type: integer
                                type: object
                              resizePolicy:
                                items:
                                  properties:
                                    resourceName:
                                      type: string
                                    restartPolicy:
                                      type: string
                                  required:
                                  - resourceName
                                  - restartPolicy
                                  type: object
                                type: array
                              resources:
                                properties:
                                  claims:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        request:
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    type: array
                                  limits:
                                    additionalProperties:
                                      x-kubernetes-int-or-string: true
                                    type: object
                                  requests:
                                    additionalProperties:
                                      x-kubernetes-int-or-string: true
                                    type: object
                                type: object
                              restartPolicy:
                                type: string
                              securityContext:
                                properties:
                                  allowPrivilegeEscalation:
                                    type: boolean
                                  appArmorProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    required:
                                    - type
                                    type: object
                                  capabilities:
                                    properties:
                                      add:
                                        items:
                                          type: string
                                        type: array
                                      drop:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  privileged:
                                    type: boolean
                                  procMount:
                                    type: string
                                  readOnlyRootFilesystem:
                                    type: boolean
                                  runAsGroup:
                                    format: int64
                                    type: integer
                                  runAsNonRoot:
                                    type: boolean
                                  runAsUser:
                                    format: int64
                                    type: integer
                                  seLinuxOptions:
                                    properties:
                                      level:
                                        type: string
                                      role:
                                        type: string
                                      type:
                                        type: string
                                      user:
                                        type: string
                                    type: object
                                  seccompProfile:
                                    properties:
                                      localhostProfile:
                                        type: string
                                      type:
                                        type: string
                                    required:
                                    - type
                                    type: object
                                  windowsOptions:
                                    properties:
                                      gmsaCredentialSpec:
                                        type: string
                                      gmsaCredentialSpecName:
                                        type: string
                                      hostProcess:
                                        type: boolean
                                      runAsUserName:
                                        type: string
                                    type: object
                                type: object
                              startupProbe:
                                properties:
                                  exec:
                                    properties:
                                      command:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  failureThreshold:
                                    format: int32
                                    type: integer
                                  grpc:
                                    properties:
                                      port:
                                        format: int32
                                        type: integer
                                      service:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  httpGet:
                                    properties:
                                      host:
                                        type: string
                                      httpHeaders:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            value:
                                              type: string
                                          required:
                                          - name
                                          - value
                                          type: object
                                        type: array
                                      path:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                      scheme:
                                        type: string
                                    required:
                                    - port
                                    type: object
                                  initialDelaySeconds:
                                    format: int32
                                    type: integer
                                  periodSeconds:
                                    format: int32
                                    type: integer
                                  successThreshold:
                                    format: int32
                                    type: integer
                                  tcpSocket:
                                    properties:
                                      host:
                                        type: string
                                      port:
                                        x-kubernetes-int-or-string: true
                                    required:
                                    - port
                                    type: object
                                  terminationGracePeriodSeconds:
                                    format: int64
                                    type: integer
                                  timeoutSeconds:
                                    format: int32
                                    type: integer
                                type: object
                              stdin:
                                type: boolean
                              stdinOnce:
                                type: boolean
                              terminationMessagePath:
                                type: string
                              terminationMessagePolicy:
                                type: string
                              tty:
                                type: boolean
                              volumeDevices:
                                items:
                                  properties:
                                    devicePath:
                                      type: string
                                    name:
                                      type: string
                                  required:
                                  - devicePath
                                  - name
                                  type: object
                                type: array
                              volumeMounts:
                                items:
                                  properties:
                                    mountPath:
                                      type: string
                                    mountPropagation:
                                      type: string
                                    name:
                                      type: string
                                    readOnly:
                                      type: boolean
                                    recursiveReadOnly:
                                      type: string
                                    subPath:
                                      type: string
                                    subPathExpr:
                                      type: string
                                  required:
                                  - mountPath
                                  - name
                                  type: object
                                type: array
                              workingDir:
                                type: string
                            required:
                            - image
                            - name
                            type: object
                          maxItems: 16
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        labels:
                          additionalProperties:
                            type: string
                          description: Further labels. The operator's own win.
                          type: object
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: As in a pod.
                          nullable: true
                          type: object
                        priorityClassName:
                          description: As in a pod.
                          nullable: true
                          type: string
                        securityContext:
                          description: |-
                            Replaces the default, which runs under the runtime's seccomp profile as user and group 1000, or as those that
                            OpenShift assigns.
                          nullable: true
                          properties:
                            appArmorProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            fsGroup:
                              format: int64
                              type: integer
                            fsGroupChangePolicy:
                              type: string
                            runAsGroup:
                              format: int64
                              type: integer
                            runAsNonRoot:
                              type: boolean
                            runAsUser:
                              format: int64
                              type: integer
                            seLinuxChangePolicy:
                              type: string
                            seLinuxOptions:
                              properties:
                                level:
                                  type: string
                                role:
                                  type: string
                                type:
                                  type: string
                                user:
                                  type: string
                              type: object
                            seccompProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            supplementalGroups:
                              items:
                                format: int64
                                type: integer
                              type: array
                            supplementalGroupsPolicy:
                              type: string
                            sysctls:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                required:
                                - name
                                - value
                                type: object
                              type: array
                            windowsOptions:
                              properties:
                                gmsaCredentialSpec:
                                  type: string
                                gmsaCredentialSpecName:
                                  type: string
                                hostProcess:
                                  type: boolean
                                runAsUserName:
                                  type: string
                              type: object
                          type: object
                        serviceAccountName:
                          description: The pod's ServiceAccount, whose token is mounted unless that account says no. By default a pod has no token.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        terminationGracePeriodSeconds:
                          description: How long a node may take to hand over its partitions and close its logs. By default 120.
                          format: int64
                          minimum: 1.0
                          nullable: true
                          type: integer
                        tolerations:
                          description: As in a pod.
                          items:
                            properties:
                              effect:
                                type: string
                              key:
                                type: string
                              operator:
                                type: string
                              tolerationSeconds:
                                format: int64
                                type: integer
                              value:
                                type: string
                            type: object
                          nullable: true
                          type: array
                        topologySpreadConstraints:
                          description: Replaces the default, which prefers different Kubernetes nodes and zones.
                          items:
                            properties:
                              labelSelector:
                                properties:
                                  matchExpressions:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        operator:
                                          type: string
                                        values:
                                          items:
                                            type: string
                                          type: array
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    type: object
                                type: object
                              matchLabelKeys:
                                items:
                                  type: string
                                type: array
                              maxSkew:
                                format: int32
                                type: integer
                              minDomains:
                                format: int32
                                type: integer
                              nodeAffinityPolicy:
                                type: string
                              nodeTaintsPolicy:
                                type: string
                              topologyKey:
                                type: string
                              whenUnsatisfiable:
                                type: string
                            required:
                            - maxSkew
                            - topologyKey
                            - whenUnsatisfiable
                            type: object
                          nullable: true
                          type: array
                        volumeMounts:
                          description: Further mounts for the container that runs the node.
                          items:
                            properties:
                              mountPath:
                                maxLength: 512
                                type: string
                                x-kubernetes-validations:
                                - message: give an absolute path such as /mnt/extra, with no . or .. in it
                                  rule: self.matches('^(/[^/]+)+/?$') && !self.matches('/[.][.]?(/|$)')
                                - message: 'choose another path: the operator mounts /var/lib/kraftd, /var/lib/kraftd-volumes, /etc/kraftd, /etc/kraftd-tls and /tmp'
                                  rule: '!self.matches(''^/(var/lib/kraftd(-volumes)?|etc/kraftd(-tls)?|tmp)(/|$)'')'
                                - message: 'choose a path further down: this one would hide the node''s own files'
                                  rule: '!self.matches(''^/(etc|var(/lib)?|usr(/local(/bin)?)?|opt(/kafka(/bin|/libs)?)?)/?$'')'
                              mountPropagation:
                                type: string
                              name:
                                type: string
                              readOnly:
                                type: boolean
                              recursiveReadOnly:
                                type: string
                              subPath:
                                type: string
                              subPathExpr:
                                type: string
                            required:
                            - mountPath
                            - name
                            type: object
                          maxItems: 64
                          type: array
                          x-kubernetes-list-map-keys:
                          - mountPath
                          x-kubernetes-list-type: map
                        volumes:
                          description: Further volumes, as in a pod. They hold no logs.
                          items:
                            properties:
                              awsElasticBlockStore:
                                properties:
                                  fsType:
                                    type: string
                                  partition:
                                    format: int32
                                    type: integer
                                  readOnly:
                                    type: boolean
                                  volumeID:
                                    type: string
                                required:
                                - volumeID
                                type: object
                              azureDisk:
                                properties:
                                  cachingMode:
                                    type: string
                                  diskName:
                                    type: string
                                  diskURI:
                                    type: string
                                  fsType:
                                    type: string
                                  kind:
                                    type: string
                                  readOnly:
                                    type: boolean
                                required:
                                - diskName
                                - diskURI
                                type: object
                              azureFile:
                                properties:
                                  readOnly:
                                    type: boolean
                                  secretName:
                                    type: string
                                  shareName:
                                    type: string
                                required:
                                - secretName
                                - shareName
                                type: object
                              cephfs:
                                properties:
                                  monitors:
                                    items:
                                      type: string
                                    type: array
                                  path:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  secretFile:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  user:
                                    type: string
                                required:
                                - monitors
                                type: object
                              cinder:
                                properties:
                                  fsType:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  volumeID:
                                    type: string
                                required:
                                - volumeID
                                type: object
                              configMap:
                                properties:
                                  defaultMode:
                                    format: int32
                                    type: integer
                                  items:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                      required:
                                      - key
                                      - path
                                      type: object
                                    type: array
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                              csi:
                                properties:
                                  driver:
                                    type: string
                                  fsType:
                                    type: string
                                  nodePublishSecretRef:
                                    properties:
                                      name:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  readOnly:
                                    type: boolean
                                  volumeAttributes:
                                    additionalProperties:
                                      type: string
                                    type: object
                                required:
                                - driver
                                type: object
                              downwardAPI:
                                properties:
                                  defaultMode:
                                    format: int32
                                    type: integer
                                  items:
                                    items:
                                      properties:
                                        fieldRef:
                                          properties:
                                            apiVersion:
                                              type: string
                                            fieldPath:
                                              type: string
                                          required:
                                          - fieldPath
                                          type: object
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                        resourceFieldRef:
                                          properties:
                                            containerName:
                                              type: string
                                            divisor:
                                              nullable: true
                                              x-kubernetes-int-or-string: true
                                            resource:
                                              type: string
                                          required:
                                          - resource
                                          type: object
                                      required:
                                      - path
                                      type: object
                                    type: array
                                type: object
                              emptyDir:
                                properties:
                                  medium:
                                    type: string
                                  sizeLimit:
                                    nullable: true
                                    x-kubernetes-int-or-string: true
                                type: object
                              ephemeral:
                                properties:
                                  volumeClaimTemplate:
                                    properties:
                                      metadata:
                                        properties:
                                          annotations:
                                            additionalProperties:
                                              type: string
                                            type: object
                                          creationTimestamp:
                                            format: date-time
                                            type: string
                                          deletionGracePeriodSeconds:
                                            format: int64
                                            type: integer
                                          deletionTimestamp:
                                            format: date-time
                                            type: string
                                          finalizers:
                                            items:
                                              type: string
                                            type: array
                                          generateName:
                                            type: string
                                          generation:
                                            format: int64
                                            type: integer
                                          labels:
                                            additionalProperties:
                                              type: string
                                            type: object
                                          managedFields:
                                            items:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldsType:
                                                  type: string
                                                fieldsV1:
                                                  type: object
                                                manager:
                                                  type: string
                                                operation:
                                                  type: string
                                                subresource:
                                                  type: string
                                                time:
                                                  format: date-time
                                                  type: string
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          namespace:
                                            type: string
                                          ownerReferences:
                                            items:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                blockOwnerDeletion:
                                                  type: boolean
                                                controller:
                                                  type: boolean
                                                kind:
                                                  type: string
                                                name:
                                                  type: string
                                                uid:
                                                  type: string
                                              required:
                                              - apiVersion
                                              - kind
                                              - name
                                              - uid
                                              type: object
                                            type: array
                                          resourceVersion:
                                            type: string
                                          selfLink:
                                            type: string
                                          uid:
                                            type: string
                                        type: object
                                      spec:
                                        properties:
                                          accessModes:
                                            items:
                                              type: string
                                            type: array
                                          dataSource:
                                            properties:
                                              apiGroup:
                                                type: string
                                              kind:
                                                type: string
                                              name:
                                                type: string
                                            required:
                                            - kind
                                            - name
                                            type: object
                                          dataSourceRef:
                                            properties:
                                              apiGroup:
                                                type: string
                                              kind:
                                                type: string
                                              name:
                                                type: string
                                              namespace:
                                                type: string
                                            required:
                                            - kind
                                            - name
                                            type: object
                                          resources:
                                            properties:
                                              limits:
                                                additionalProperties:
                                                  x-kubernetes-int-or-string: true
                                                type: object
                                              requests:
                                                additionalProperties:
                                                  x-kubernetes-int-or-string: true
                                                type: object
                                            type: object
                                          selector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          storageClassName:
                                            type: string
                                          volumeAttributesClassName:
                                            type: string
                                          volumeMode:
                                            type: string
                                          volumeName:
                                            type: string
                                        type: object
                                    required:
                                    - spec
                                    type: object
                                type: object
                              fc:
                                properties:
                                  fsType:
                                    type: string
                                  lun:
                                    format: int32
                                    type: integer
                                  readOnly:
                                    type: boolean
                                  targetWWNs:
                                    items:
                                      type: string
                                    type: array
                                  wwids:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              flexVolume:
                                properties:
                                  driver:
                                    type: string
                                  fsType:
                                    type: string
                                  options:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  readOnly:
                                    type: boolean
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                required:
                                - driver
                                type: object
                              flocker:
                                properties:
                                  datasetName:
                                    type: string
                                  datasetUUID:
                                    type: string
                                type: object
                              gcePersistentDisk:
                                properties:
                                  fsType:
                                    type: string
                                  partition:
                                    format: int32
                                    type: integer
                                  pdName:
                                    type: string
                                  readOnly:
                                    type: boolean
                                required:
                                - pdName
                                type: object
                              gitRepo:
                                properties:
                                  directory:
                                    type: string
                                  repository:
                                    type: string
                                  revision:
                                    type: string
                                required:
                                - repository
                                type: object
                              glusterfs:
                                properties:
                                  endpoints:
                                    type: string
                                  path:
                                    type: string
                                  readOnly:
                                    type: boolean
                                required:
                                - endpoints
                                - path
                                type: object
                              hostPath:
                                properties:
                                  path:
                                    type: string
                                  type:
                                    type: string
                                required:
                                - path
                                type: object
                              image:
                                properties:
                                  pullPolicy:
                                    type: string
                                  reference:
                                    type: string
                                type: object
                              iscsi:
                                properties:
                                  chapAuthDiscovery:
                                    type: boolean
                                  chapAuthSession:
                                    type: boolean
                                  fsType:
                                    type: string
                                  initiatorName:
                                    type: string
                                  iqn:
                                    type: string
                                  iscsiInterface:
                                    type: string
                                  lun:
                                    format: int32
                                    type: integer
                                  portals:
                                    items:
                                      type: string
                                    type: array
                                  readOnly:
                                    type: boolean
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  targetPortal:
                                    type: string
                                required:
                                - iqn
                                - lun
                                - targetPortal
                                type: object
                              name:
                                maxLength: 63
                                type: string
                                x-kubernetes-validations:
                                - message: 'choose another name: data, data-*, tls, files and scratch are the operator''s volumes'
                                  rule: '!(self in [''data'', ''tls'', ''files'', ''scratch'']) && !self.startsWith(''data-'')'
                              nfs:
                                properties:
                                  path:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  server:
                                    type: string
                                required:
                                - path
                                - server
                                type: object
                              persistentVolumeClaim:
                                properties:
                                  claimName:
                                    type: string
                                  readOnly:
                                    type: boolean
                                required:
                                - claimName
                                type: object
                              photonPersistentDisk:
                                properties:
                                  fsType:
                                    type: string
                                  pdID:
                                    type: string
                                required:
                                - pdID
                                type: object
                              portworxVolume:
                                properties:
                                  fsType:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  volumeID:
                                    type: string
                                required:
                                - volumeID
                                type: object
                              projected:
                                properties:
                                  defaultMode:
                                    format: int32
                                    type: integer
                                  sources:
                                    items:
                                      properties:
                                        clusterTrustBundle:
                                          properties:
                                            labelSelector:
                                              properties:
                                                matchExpressions:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      operator:
                                                        type: string
                                                      values:
                                                        items:
                                                          type: string
                                                        type: array
                                                    required:
                                                    - key
                                                    - operator
                                                    type: object
                                                  type: array
                                                matchLabels:
                                                  additionalProperties:
                                                    type: string
                                                  type: object
                                              type: object
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                            path:
                                              type: string
                                            signerName:
                                              type: string
                                          required:
                                          - path
                                          type: object
                                        configMap:
                                          properties:
                                            items:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  mode:
                                                    format: int32
                                                    type: integer
                                                  path:
                                                    type: string
                                                required:
                                                - key
                                                - path
                                                type: object
                                              type: array
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - name
                                          type: object
                                        downwardAPI:
                                          properties:
                                            items:
                                              items:
                                                properties:
                                                  fieldRef:
                                                    properties:
                                                      apiVersion:
                                                        type: string
                                                      fieldPath:
                                                        type: string
                                                    required:
                                                    - fieldPath
                                                    type: object
                                                  mode:
                                                    format: int32
                                                    type: integer
                                                  path:
                                                    type: string
                                                  resourceFieldRef:
                                                    properties:
                                                      containerName:
                                                        type: string
                                                      divisor:
                                                        nullable: true
                                                        x-kubernetes-int-or-string: true
                                                      resource:
                                                        type: string
                                                    required:
                                                    - resource
                                                    type: object
                                                required:
                                                - path
                                                type: object
                                              type: array
                                          type: object
                                        secret:
                                          properties:
                                            items:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  mode:
                                                    format: int32
                                                    type: integer
                                                  path:
                                                    type: string
                                                required:
                                                - key
                                                - path
                                                type: object
                                              type: array
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - name
                                          type: object
                                        serviceAccountToken:
                                          properties:
                                            audience:
                                              type: string
                                            expirationSeconds:
                                              format: int64
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - path
                                          type: object
                                      type: object
                                    type: array
                                type: object
                              quobyte:
                                properties:
                                  group:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  registry:
                                    type: string
                                  tenant:
                                    type: string
                                  user:
                                    type: string
                                  volume:
                                    type: string
                                required:
                                - registry
                                - volume
                                type: object
                              rbd:
                                properties:
                                  fsType:
                                    type: string
                                  image:
                                    type: string
                                  keyring:
                                    type: string
                                  monitors:
                                    items:
                                      type: string
                                    type: array
                                  pool:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  user:
                                    type: string
                                required:
                                - image
                                - monitors
                                type: object
                              scaleIO:
                                properties:
                                  fsType:
                                    type: string
                                  gateway:
                                    type: string
                                  protectionDomain:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  sslEnabled:
                                    type: boolean
                                  storageMode:
                                    type: string
                                  storagePool:
                                    type: string
                                  system:
                                    type: string
                                  volumeName:
                                    type: string
                                required:
                                - gateway
                                - secretRef
                                - system
                                type: object
                              secret:
                                properties:
                                  defaultMode:
                                    format: int32
                                    type: integer
                                  items:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                      required:
                                      - key
                                      - path
                                      type: object
                                    type: array
                                  optional:
                                    type: boolean
                                  secretName:
                                    type: string
                                type: object
                              storageos:
                                properties:
                                  fsType:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  volumeName:
                                    type: string
                                  volumeNamespace:
                                    type: string
                                type: object
                              vsphereVolume:
                                properties:
                                  fsType:
                                    type: string
                                  storagePolicyID:
                                    type: string
                                  storagePolicyName:
                                    type: string
                                  volumePath:
                                    type: string
                                required:
                                - volumePath
                                type: object
                            required:
                            - name
                            type: object
                          maxItems: 64
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                      type: object
                    replicas:
                      description: The number of its brokers. Those that leave are emptied first.
                      format: int32
                      maximum: 1000.0
                      minimum: 0.0
                      type: integer
                    resources:
                      description: Its brokers' CPU and memory, in place of the top level's.
                      nullable: true
                      properties:
                        claims:
                          items:
                            properties:
                              name:
                                type: string
                              request:
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                        limits:
                          additionalProperties:
                            pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          type: object
                        requests:
                          additionalProperties:
                            pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          type: object
                      type: object
                    storage:
                      description: Its brokers' volumes. Each field that is left out is the top level's.
                      properties:
                        className:
                          description: The StorageClass of new volumes; by default Kubernetes' default class.
                          nullable: true
                          type: string
                        growTo:
                          description: Each volume is grown before it fills, up to this size. Its StorageClass must allow expansion.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: give the size as a number and a unit, such as 500Mi, 10Gi or 2Ti
                            rule: self.matches('^[1-9][0-9]*([.][0-9]+)?[MGTP]i?$')
                        retention:
                          description: When the claims are deleted. A pool's and the controllers' follow the top level's where they say nothing.
                          properties:
                            whenDeleted:
                              description: When the KafkaCluster is deleted. By default Retain.
                              enum:
                              - Retain
                              - Delete
                              - null
                              nullable: true
                              type: string
                            whenScaled:
                              description: When a node has been emptied and has left. By default Delete.
                              enum:
                              - Retain
                              - Delete
                              - null
                              nullable: true
                              type: string
                          type: object
                        size:
                          description: By default 10Gi for a broker and 4Gi for a new controller. Volumes grow to it, and never shrink.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: give the size as a number and a unit, such as 500Mi, 10Gi or 2Ti
                            rule: self.matches('^[1-9][0-9]*([.][0-9]+)?[MGTP]i?$')
                        volumes:
                          description: Further volumes, each a log directory. Replicas are spread over a new one, and moved off one that is removed.
                          items:
                            description: A volume beside a broker's first.
                            properties:
                              className:
                                description: The StorageClass of new volumes; by default that of the first volume.
                                nullable: true
                                type: string
                              name:
                                description: Its claims are NAME-POD.
                                maxLength: 15
                                type: string
                                x-kubernetes-validations:
                                - message: give the volume a name of lower-case letters, digits and dashes, starting with a letter, other than data
                                  rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$') && self != 'data'
                              size:
                                description: By default that of the first volume. Volumes grow to it, and never shrink.
                                maxLength: 32
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: give the size as a number and a unit, such as 500Mi, 10Gi or 2Ti
                                  rule: self.matches('^[1-9][0-9]*([.][0-9]+)?[MGTP]i?$')
                            required:
                            - name
                            type: object
                          maxItems: 7
                          nullable: true
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                      type: object
                  required:
                  - name
                  - replicas
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              rack:
                description: Gives each broker the rack of its Kubernetes node, and spreads the pods strictly over the racks.
                nullable: true
                properties:
                  topologyKey:
                    description: The label of Kubernetes nodes that names their rack, such as topology.kubernetes.io/zone.
                    maxLength: 317
                    minLength: 1
                    type: string
                required:
                - topologyKey
                type: object
              rebalance:
                description: How partitions are moved when brokers come and go.
                properties:
                  bytesPerSecond:
                    description: How fast each broker sends, and receives, the replicas that move. By default 50Mi.
                    maxLength: 16
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give bytesPerSecond as a whole number and a unit, such as 500Ki, 50Mi or 1Gi
                      rule: self.matches('^[1-9][0-9]{0,5}(k|Ki|Mi?|Gi?)$')
                  continuous:
                    description: If true, partitions are spread by traffic whenever a broker stays a quarter above the mean for five minutes.
                    type: boolean
                  enabled:
                    description: |-
                      By default true: partitions are spread evenly after each change of the brokers, and when this turns true.
                      A leaving broker is drained either way.
                    nullable: true
                    type: boolean
                  requestedAt:
                    description: |-
                      Any change of this text spreads the partitions once: busy topics by their traffic, and the others by count and
                      size. The current time is a good value. Removing it cancels the moves that have not begun.
                    maxLength: 64
                    nullable: true
                    type: string
                type: object
              replicas:
                description: The number of brokers in the pool named broker. `kubectl scale` sets it too. It may be 0 beside other pools.
                format: int32
                type: integer
              resources:
                description: Each broker's CPU and memory.
                properties:
                  claims:
                    items:
                      properties:
                        name:
                          type: string
                        request:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  limits:
                    additionalProperties:
                      pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    type: object
                  requests:
                    additionalProperties:
                      pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
              restartedAt:
                description: Any change of this text rolls every node. The current time is a good value.
                nullable: true
                type: string
              restore:
                description: The backup that a new cluster starts from. It changes nothing in one that exists.
                nullable: true
                properties:
                  endpoint:
                    description: The server, if it is not the cloud's own, such as http://s3.storage.svc:8333.
                    maxLength: 256
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give an endpoint such as https://s3.example.com or http://s3.storage.svc:8333, with no keys in it
                      rule: self.matches('^https?://[^[:space:]/@?#$]+(/[A-Za-z0-9._/-]*)?$')
                  region:
                    description: The region of an S3 bucket. By default the pod's AWS_REGION, or us-east-1.
                    maxLength: 64
                    nullable: true
                    pattern: ^[A-Za-z0-9_-]+$
                    type: string
                  secretName:
                    description: |-
                      A Secret whose entries are the cloud's environment variables, such as AWS_ACCESS_KEY_ID. Without one, the pods
                      log in as their podTemplate.serviceAccountName.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  time:
                    description: The newest restore point at or before this time is used, such as 2027-01-01T10:00:00Z. By default the latest.
                    format: date-time
                    maxLength: 40
                    nullable: true
                    type: string
                  url:
                    description: s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: give a url such as s3://bucket/path, gs://bucket/path or az://container/path, of letters, digits and . _ = -
                      rule: self.matches('^(s3|gs|az)://[a-z0-9][a-z0-9._-]*(/[A-Za-z0-9_=-][A-Za-z0-9._=-]*)*/?$')
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: 'remove region: only an s3:// url has one'
                  rule: '!has(self.region) || self.url.startsWith(''s3:'')'
              stopped:
                description: While true, the cluster has no pods. Its volumes stay.
                type: boolean
              storage:
                description: Each broker's volumes.
                properties:
                  className:
                    description: The StorageClass of new volumes; by default Kubernetes' default class.
                    nullable: true
                    type: string
                  growTo:
                    description: Each volume is grown before it fills, up to this size. Its StorageClass must allow expansion.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give the size as a number and a unit, such as 500Mi, 10Gi or 2Ti
                      rule: self.matches('^[1-9][0-9]*([.][0-9]+)?[MGTP]i?$')
                  retention:
                    description: When the claims are deleted. A pool's and the controllers' follow the top level's where they say nothing.
                    properties:
                      whenDeleted:
                        description: When the KafkaCluster is deleted. By default Retain.
                        enum:
                        - Retain
                        - Delete
                        - null
                        nullable: true
                        type: string
                      whenScaled:
                        description: When a node has been emptied and has left. By default Delete.
                        enum:
                        - Retain
                        - Delete
                        - null
                        nullable: true
                        type: string
                    type: object
                  size:
                    description: By default 10Gi for a broker and 4Gi for a new controller. Volumes grow to it, and never shrink.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give the size as a number and a unit, such as 500Mi, 10Gi or 2Ti
                      rule: self.matches('^[1-9][0-9]*([.][0-9]+)?[MGTP]i?$')
                  volumes:
                    description: Further volumes, each a log directory. Replicas are spread over a new one, and moved off one that is removed.
                    items:
                      description: A volume beside a broker's first.
                      properties:
                        className:
                          description: The StorageClass of new volumes; by default that of the first volume.
                          nullable: true
                          type: string
                        name:
                          description: Its claims are NAME-POD.
                          maxLength: 15
                          type: string
                          x-kubernetes-validations:
                          - message: give the volume a name of lower-case letters, digits and dashes, starting with a letter, other than data
                            rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$') && self != 'data'
                        size:
                          description: By default that of the first volume. Volumes grow to it, and never shrink.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: give the size as a number and a unit, such as 500Mi, 10Gi or 2Ti
                            rule: self.matches('^[1-9][0-9]*([.][0-9]+)?[MGTP]i?$')
                      required:
                      - name
                      type: object
                    maxItems: 7
                    nullable: true
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              tenants:
                description: Other namespaces that may have topics and users here. The first entry that matches a namespace counts.
                items:
                  description: Namespaces that are admitted, and the limits of each.
                  properties:
                    maxBytes:
                      description: The most that its topics may hold, counting every replica. Each of them then needs `retention.bytes`.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: give the size as a number and a unit, such as 500Mi, 10Gi or 2Ti
                        rule: self.matches('^[1-9][0-9]*([.][0-9]+)?[MGTP]i?$')
                    maxPartitions:
                      description: The most partitions of all its topics together.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    maxUsers:
                      description: The most KafkaUsers.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    namespaceSelector:
                      description: Which namespaces. Whoever can label a namespace can make it match.
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    prefix:
                      description: What the names of a tenant's topics, groups, transactional ids and users begin with. By default `{namespace}.`
                      maxLength: 100
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: give a prefix of letters, digits and {namespace} that ends in a dot, a dash or an underscore
                        rule: self.matches('^([A-Za-z0-9]|[{]namespace[}])([A-Za-z0-9._-]|[{]namespace[}])*[._-]$')
                    quotas:
                      description: The most that one of its users gets, and what one gets that asks for none.
                      properties:
                        consumerByteRate:
                          description: Bytes read a second.
                          format: int64
                          minimum: 1.0
                          nullable: true
                          type: integer
                        producerByteRate:
                          description: Bytes written a second.
                          format: int64
                          minimum: 1.0
                          nullable: true
                          type: integer
                        requestPercentage:
                          description: Time spent on its requests, as a percentage of one thread.
                          format: int64
                          minimum: 1.0
                          nullable: true
                          type: integer
                      type: object
                  required:
                  - namespaceSelector
                  type: object
                maxItems: 64
                type: array
              tieredStorage:
                description: Where topics with remote.storage.enable keep their closed segments. A change rolls the nodes.
                nullable: true
                properties:
                  endpoint:
                    description: The server, if it is not the cloud's own, such as http://s3.storage.svc:8333.
                    maxLength: 256
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: give an endpoint such as https://s3.example.com or http://s3.storage.svc:8333, with no keys in it
                      rule: self.matches('^https?://[^[:space:]/@?#$]+(/[A-Za-z0-9._/-]*)?$')
                  region:
                    description: The region of an S3 bucket. By default the pod's AWS_REGION, or us-east-1.
                    maxLength: 64
                    nullable: true
                    pattern: ^[A-Za-z0-9_-]+$
                    type: string
                  secretName:
                    description: |-
                      A Secret whose entries are the cloud's environment variables, such as AWS_ACCESS_KEY_ID. Without one, the pods
                      log in as their podTemplate.serviceAccountName.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  url:
                    description: s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH.
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: give a url such as s3://bucket/path, gs://bucket/path or az://container/path, of letters, digits and . _ = -
                      rule: self.matches('^(s3|gs|az)://[a-z0-9][a-z0-9._-]*(/[A-Za-z0-9_=-][A-Za-z0-9._=-]*)*/?$')
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: 'remove region: only an s3:// url has one'
                  rule: '!has(self.region) || self.url.startsWith(''s3:'')'
            required:
            - replicas
            type: object
            x-kubernetes-validations:
            - fieldPath: .replicas
              message: 'set replicas to between 1 and 1000, counting those of all pools; to run no pods, set stopped: true'
              rule: 'self.replicas >= 0 && (self.replicas + (has(self.pools) ? self.pools.map(pool, pool.replicas).sum() : 0)) >= 1 && (self.replicas + (has(self.pools) ? self.pools.map(pool, pool.replicas).sum() : 0)) <= 1000'
            - message: 'combined controllers run on the brokers: raise replicas, or lower controllers.replicas'
              rule: '(has(self.controllers) && has(self.controllers.combined) && self.controllers.combined && has(self.controllers.replicas) ? self.controllers.replicas : 0) <= (self.replicas + (has(self.pools) ? self.pools.map(pool, pool.replicas).sum() : 0))'
            - message: 'advertisedHost would give all brokers one address: put {id} in it, or add firstAdvertisedPort'
              optionalOldSelf: true
              rule: 'oldSelf.hasValue() || (self.replicas + (has(self.pools) ? self.pools.map(pool, pool.replicas).sum() : 0)) == 1 || !has(self.listeners) || self.listeners.all(it, !has(it.advertisedHost) || it.advertisedHost.contains(''{id}'') || has(it.firstAdvertisedPort) || (has(it.type) && it.type == ''NodePort''))'
            - message: 'advertisedHost would give all brokers one address: put {id} in it, or add firstAdvertisedPort'
              rule: '(self.replicas + (has(self.pools) ? self.pools.map(pool, pool.replicas).sum() : 0)) == 1 || !has(self.listeners) || self.listeners.all(it, !has(it.advertisedHost) || it.advertisedHost.contains(''{id}'') || has(it.firstAdvertisedPort) || (has(it.type) && it.type == ''NodePort'') || ((oldSelf.replicas + (has(oldSelf.pools) ? oldSelf.pools.map(pool, pool.replicas).sum() : 0)) > 1 && has(oldSelf.listeners) && it in oldSelf.listeners))'
            - message: 'the tenants'' users would keep their logins, and gain every right: remove tenants first, and authorization once their users are gone'
              rule: has(self.authorization) || !has(oldSelf.tenants) || size(oldSelf.tenants) == 0
            - message: 'tenants are kept apart by ACLs: add authorization: {}'
              rule: has(self.authorization) || !has(self.tenants) || size(self.tenants) == 0
            - message: 'any pod can log in to a ServiceAccount listener: add authorization: {}'
              rule: has(self.authorization) || !has(self.listeners) || self.listeners.all(it, !has(it.authentication) || it.authentication.type != 'ServiceAccount')
            - message: 'on an OAuth listener, Apache Kafka takes a token that names a node or any other user: keep to engine: Kraftd, or if nobody can choose their name at the issuer, set the listener''s authentication.allowApacheKafka: true'
              rule: '!has(self.listeners) || self.listeners.all(it, !has(it.authentication) || it.authentication.type != ''OAuth'' || (has(it.authentication.allowApacheKafka) && it.authentication.allowApacheKafka)) || !((has(self.engine) && self.engine == ''ApacheKafka'') || (has(self.pools) && self.pools.exists(it, has(it.engine) && it.engine == ''ApacheKafka'')) || (has(self.nodes) && self.nodes.exists(it, has(it.engine) && it.engine == ''ApacheKafka'')))'
            - message: give backup and tieredStorage a url each
              rule: '!has(self.backup) || !has(self.tieredStorage) || self.backup.url != self.tieredStorage.url'
            - message: 'restore founds a new cluster, and bootstrap: Never waits for volumes. Remove one of them'
              rule: '!has(self.restore) || !has(self.bootstrap) || self.bootstrap != ''Never'''
          status:
            default:
              observedGeneration: -1
            description: The cluster as the operator last saw it.
            nullable: true
            properties:
              backup:
                description: The times that can be restored from spec.backup, once there are any.
                nullable: true
                properties:
                  earliest:
                    description: The time of its first restore point.
                    type: string
                  latest:
                    description: The time of its last.
                    type: string
                  url:
                    description: Where the backup is.
                    type: string
                required:
                - earliest
                - latest
                - url
                type: object
              brokers:
                description: The number of brokers in all pools.
                format: int32
                nullable: true
                type: integer
              certificateAuthorities:
                description: The CAs that sign. An older Secret that is put back cannot take their place.
                nullable: true
                properties:
                  client:
                    description: For listeners and users.
                    nullable: true
                    properties:
                      fingerprint:
                        description: The SHA-256 of its certificate.
                        type: string
                      since:
                        description: When it was made, or a replacement last took a step.
                        type: string
                      trustsPrevious:
                        description: Whether the CA that it replaces is still trusted.
                        type: boolean
                    required:
                    - fingerprint
                    - since
                    type: object
                  node:
                    description: For the ports that nodes call each other on.
                    nullable: true
                    properties:
                      fingerprint:
                        description: The SHA-256 of its certificate.
                        type: string
                      since:
                        description: When it was made, or a replacement last took a step.
                        type: string
                      trustsPrevious:
                        description: Whether the CA that it replaces is still trusted.
                        type: boolean
                    required:
                    - fingerprint
                    - since
                    type: object
                type: object
              clusterId:
                description: The cluster's id, once a volume has been formatted with it.
                nullable: true
                type: string
              conditions:
                description: |-
                  Available, Ready, Reconciling, Stalled, Rebalancing, QuorumHealthy, UnderReplicatedPartitions,
                  UnderMinIsrPartitions, OfflinePartitions and DiskPressure; with their fields, TieringHealthy and BackupCurrent.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              effective:
                description: The values in force, with defaults filled in.
                nullable: true
                properties:
                  apacheKafkaImage:
                    description: The image of nodes whose engine is ApacheKafka.
                    type: string
                  combined:
                    description: Whether brokers are the voters.
                    type: boolean
                  config:
                    additionalProperties:
                      type: string
                    description: The last valid spec.config, over the replication defaults that the cluster was created with.
                    type: object
                  controllers:
                    description: The number of voters.
                    format: int32
                    type: integer
                  features:
                    additionalProperties:
                      format: int32
                      type: integer
                    description: The levels of the cluster's other features, once they have been seen.
                    type: object
                  image:
                    description: The kraftd image that the nodes get.
                    type: string
                  metadataVersion:
                    description: The cluster's metadata.version, once it has been seen.
                    nullable: true
                    type: string
                  pods:
                    description: |-
                      The fields of the spec that shape pods, as all pods last matched them. While the API server refuses the pods of
                      a newer spec, lost ones are built from these.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - apacheKafkaImage
                - combined
                - config
                - controllers
                - image
                type: object
              listeners:
                description: Where clients connect.
                items:
                  description: A listener for clients.
                  properties:
                    bootstrapServers:
                      description: The value for a client's bootstrap.servers.
                      type: string
                    name:
                      description: Its name in the spec.
                      type: string
                  required:
                  - bootstrapServers
                  - name
                  type: object
                type: array
              nodes:
                description: Every broker and controller.
                items:
                  description: A broker or controller.
                  properties:
                    engine:
                      description: The program that its pod runs.
                      enum:
                      - Kraftd
                      - ApacheKafka
                      - null
                      nullable: true
                      type: string
                    host:
                      description: The name by which other nodes reach it.
                      nullable: true
                      type: string
                    id:
                      description: Its node.id.
                      format: int32
                      type: integer
                    pod:
                      description: The name of its pod.
                      type: string
                    pool:
                      description: 'Its pool: broker, controller, or one of spec.pools.'
                      nullable: true
                      type: string
                    rack:
                      description: Its broker.rack.
                      nullable: true
                      type: string
                    roles:
                      description: Its process.roles.
                      items:
                        type: string
                      type: array
                    state:
                      description: What a node is doing.
                      enum:
                      - Pending
                      - Starting
                      - CatchingUp
                      - Ready
                      - Restarting
                      - Leaving
                      - Down
                      - Stopped
                      type: string
                    version:
                      description: The tag of that program's image.
                      nullable: true
                      type: string
                    volumes:
                      description: Its volumes, if it has several.
                      items:
                        description: One of a broker's volumes.
                        properties:
                          claim:
                            description: The name of its PersistentVolumeClaim.
                            type: string
                          name:
                            description: Its name in the spec; the first is data.
                            type: string
                          state:
                            description: What a volume is doing. One that is Offline is lost or has failed, and its broker runs without it.
                            enum:
                            - Pending
                            - InUse
                            - Leaving
                            - Offline
                            type: string
                        required:
                        - claim
                        - name
                        - state
                        type: object
                      type: array
                  required:
                  - id
                  - pod
                  - roles
                  - state
                  type: object
                type: array
              observedGeneration:
                default: 0
                description: The generation of the spec that this status is about; -1 before the first reconcile.
                format: int64
                type: integer
              partitions:
                description: Counts of partitions. Absent while the cluster cannot be asked.
                nullable: true
                properties:
                  offline:
                    description: Those with no leader.
                    format: int32
                    type: integer
                  total:
                    description: Of all topics, the coordinators' own included.
                    format: int32
                    type: integer
                  underMinIsr:
                    description: Those that refuse writes at acks=all.
                    format: int32
                    type: integer
                  underReplicated:
                    description: Those with a replica outside the ISR.
                    format: int32
                    type: integer
                required:
                - offline
                - total
                - underMinIsr
                - underReplicated
                type: object
              pools:
                description: The pools beside the one named broker, also those that have left the spec and still have brokers.
                items:
                  description: A pool of brokers.
                  properties:
                    config:
                      additionalProperties:
                        type: string
                      description: Its last valid config. Absent if it has had none.
                      nullable: true
                      type: object
                    name:
                      description: Its name in the spec.
                      type: string
                    readyReplicas:
                      description: The number of those that serve clients.
                      format: int32
                      type: integer
                    replicas:
                      description: The number of its brokers.
                      format: int32
                      type: integer
                  required:
                  - name
                  - readyReplicas
                  - replicas
                  type: object
                type: array
              quorum:
                description: The metadata quorum. Absent while it has no leader.
                nullable: true
                properties:
                  leaderId:
                    format: int32
                    type: integer
                  voters:
                    items:
                      format: int32
                      type: integer
                    type: array
                required:
                - leaderId
                - voters
                type: object
              readyBrokers:
                description: The number of those that serve clients.
                format: int32
                nullable: true
                type: integer
              readyReplicas:
                description: The number of those that serve clients.
                format: int32
                nullable: true
                type: integer
              replicas:
                description: The number of brokers in the pool named broker.
                format: int32
                nullable: true
                type: integer
              restore:
                description: The restore point that the cluster starts from, once it has been chosen.
                nullable: true
                properties:
                  time:
                    description: The time of the restore point.
                    type: string
                  url:
                    description: Where the backup is.
                    type: string
                required:
                - time
                - url
                type: object
              routes:
                description: Counts of the TLSRoutes of Gateway listeners. Absent if there are none.
                nullable: true
                properties:
                  accepted:
                    description: Those that all their gateways have accepted.
                    format: int32
                    type: integer
                  total:
                    description: For each Gateway listener, one for each broker and one to bootstrap from.
                    format: int32
                    type: integer
                required:
                - accepted
                - total
                type: object
              selector:
                description: The label selector of that pool's pods.
                nullable: true
                type: string
              warnings:
                description: What a person should know, although it stops nothing.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: KafkaCluster
        type: object
        x-kubernetes-validations:
        - message: give the cluster a name of at most 36 lower-case letters, digits and dashes, starting with a letter
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,34}[a-z0-9])?$')
        - message: 'give the pool a shorter name: with the cluster''s it may have 42 characters'
          rule: '!has(self.spec.pools) || self.spec.pools.all(it, size(self.metadata.name) + size(it.name) <= 42)'
        - message: 'clusterId is written on the volumes and cannot change: put the old value back'
          rule: '!has(oldSelf.spec.clusterId) || !has(oldSelf.status) || !has(oldSelf.status.clusterId) || oldSelf.spec.clusterId != oldSelf.status.clusterId || (has(self.spec.clusterId) && self.spec.clusterId == oldSelf.spec.clusterId)'
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
