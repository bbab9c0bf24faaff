# Generated from operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: kafkatopics.kraftd.io
spec:
  group: kraftd.io
  names:
    kind: KafkaTopic
    plural: kafkatopics
    shortNames:
    - kft
    singular: kafkatopic
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster.name
      name: Cluster
      type: string
    - jsonPath: .status.topicName
      name: Topic
      priority: 1
      type: string
    - jsonPath: .status.sizeBytes
      name: Bytes
      priority: 1
      type: integer
    - jsonPath: .status.partitions
      name: Partitions
      type: integer
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A topic of a KafkaCluster.
        properties:
          spec:
            description: The topic that is wanted. One that exists already is adopted.
            properties:
              cluster:
                description: The KafkaCluster that a resource belongs to. It cannot change.
                properties:
                  name:
                    description: The name of a KafkaCluster.
                    maxLength: 36
                    minLength: 1
                    type: string
                  namespace:
                    description: Its namespace, by default this one. A cluster elsewhere must have this namespace among its `tenants`.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: 'a resource cannot move to another cluster: create a new one there'
                  rule: self == oldSelf
              config:
                description: |-
                  Kafka's topic settings by their own names. One that leaves this list goes back to its default. One that was
                  never in it is left as it is.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              partitions:
                description: It can only grow. Left out, a new topic gets the cluster's default, and an existing one keeps what it has.
                format: int32
                maximum: 100000.0
                minimum: 1.0
                nullable: true
                type: integer
              readers:
                description: KafkaUsers of this cluster that may read the topic. They need the right to their own groups.
                items:
                  description: A KafkaUser. It need not exist yet.
                  properties:
                    namespace:
                      description: By default the topic's.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    user:
                      description: The KafkaUser's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - user
                  type: object
                maxItems: 200
                type: array
              replicas:
                description: |-
                  The replication factor. A change adds or drops replicas, at the cluster's `rebalance.bytesPerSecond`.
                  Left out, it is treated as partitions is.
                format: int32
                maximum: 1000.0
                minimum: 1.0
                nullable: true
                type: integer
              topicName:
                description: The topic's name in Kafka, if it is not the resource's. A tenant's prefix is put before it. It cannot change.
                maxLength: 249
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: a topic's name has letters, digits, dots, dashes and underscores
                  rule: self.matches('^[A-Za-z0-9._-]+$')
                - message: Kafka manages this topic itself
                  rule: '!(self in [''__consumer_offsets'', ''__transaction_state'', ''__share_group_state'', ''__cluster_metadata''])'
              whenDeleted:
                description: What deleting this resource does to the topic and its records.
                enum:
                - Retain
                - Delete
                type: string
              writers:
                description: KafkaUsers of this cluster that may write to it.
                items:
                  description: A KafkaUser. It need not exist yet.
                  properties:
                    namespace:
                      description: By default the topic's.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    user:
                      description: The KafkaUser's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - user
                  type: object
                maxItems: 200
                type: array
            required:
            - cluster
            type: object
            x-kubernetes-validations:
            - message: 'Kafka cannot rename a topic: put topicName back, and create another KafkaTopic'
              rule: has(self.topicName) == has(oldSelf.topicName) && (!has(self.topicName) || self.topicName == oldSelf.topicName)
          status:
            default:
              observedGeneration: -1
            description: The topic as it was last seen.
            nullable: true
            properties:
              conditions:
                default: []
                description: 'Ready: the topic matches the spec.'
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
              keptTopics:
                description: 'On a tenant''s first KafkaTopic by name: the topics under its prefix that have no KafkaTopic. At most 100.'
                items:
                  type: string
                nullable: true
                type: array
              managedConfig:
                default: []
                description: The settings that this resource has set, and so resets when they leave the spec.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation of the spec that this describes; -1 before the first reconcile.
                format: int64
                type: integer
              partitions:
                description: How many partitions it has.
                format: int32
                nullable: true
                type: integer
              replicas:
                description: The fewest replicas that a partition has.
                format: int32
                nullable: true
                type: integer
              sizeBytes:
                description: 'For a tenant: the size of all replicas together, to two digits.'
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              tenancy:
                description: 'For a tenant: its prefix and its limits.'
                nullable: true
                type: string
              topicId:
                description: Kafka's id of the topic, once this resource manages it.
                nullable: true
                type: string
              topicName:
                description: The topic's name in Kafka.
                nullable: true
                type: string
              unknownUsers:
                description: The readers and writers in this namespace that are no KafkaUsers of this cluster, as NAMESPACE/NAME.
                items:
                  type: string
                nullable: true
                type: array
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: KafkaTopic
        type: object
    served: true
    storage: true
    subresources:
      status: {}
