# Generated from operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: kafkausers.kraftd.io
spec:
  group: kraftd.io
  names:
    kind: KafkaUser
    plural: kafkausers
    shortNames:
    - kfu
    singular: kafkauser
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster.name
      name: Cluster
      type: string
    - jsonPath: .spec.authentication.type
      name: Authentication
      type: string
    - jsonPath: .status.secretName
      name: Secret
      type: string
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
        description: A user of a KafkaCluster.
        properties:
          spec:
            description: The user that is wanted, under the resource's name. Deleting the resource removes the user from Kafka.
            properties:
              acls:
                description: 'All of the user''s ACLs: any other that names the user is removed.'
                items:
                  description: Operations that the user may do on a resource, or may not.
                  properties:
                    deny:
                      description: Whether this forbids, in spite of any rule that allows.
                      type: boolean
                    host:
                      description: The client's address, or a network in CIDR notation. By default any.
                      maxLength: 64
                      minLength: 1
                      nullable: true
                      type: string
                    operations:
                      description: What the rule allows or denies.
                      items:
                        description: Kafka's operations. The one that nodes use among themselves cannot be given by name.
                        enum:
                        - All
                        - Read
                        - Write
                        - Create
                        - Delete
                        - Alter
                        - Describe
                        - DescribeConfigs
                        - AlterConfigs
                        - IdempotentWrite
                        type: string
                      maxItems: 16
                      minItems: 1
                      type: array
                    resource:
                      description: What a rule is about.
                      properties:
                        name:
                          description: '`*` alone stands for all. It is no wildcard within a name: use `prefix`. A tenant''s prefix is put before it.'
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        prefix:
                          description: Whether the rule covers every name that starts with this one.
                          type: boolean
                        type:
                          description: The kinds of resource that ACLs guard.
                          enum:
                          - Topic
                          - Group
                          - Cluster
                          - TransactionalId
                          type: string
                      required:
                      - type
                      type: object
                      x-kubernetes-validations:
                      - message: give a name, or * for all, except for the Cluster, which has none
                        rule: has(self.name) == (self.type != 'Cluster')
                  required:
                  - operations
                  - resource
                  type: object
                maxItems: 1000
                type: array
              authentication:
                description: How the user proves who it is.
                properties:
                  passwordSecret:
                    description: |-
                      Where the password comes from. That Secret needs the label `kraftd.io/password-for`, with this user's name or
                      `ANY`. By default the operator makes one.
                    nullable: true
                    properties:
                      key:
                        description: By default `password`.
                        nullable: true
                        type: string
                      name:
                        description: The name of a Secret in this namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  rotatedAt:
                    description: Any change of this text replaces the password or certificate that the operator made.
                    maxLength: 256
                    nullable: true
                    type: string
                  type:
                    description: It cannot change.
                    enum:
                    - Scram
                    - Tls
                    - ServiceAccount
                    type: string
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: 'the type is part of the user''s identity: create another KafkaUser'
                  rule: self.type == oldSelf.type
                - message: only a Scram user has a password
                  rule: self.type == 'Scram' || !has(self.passwordSecret)
                - message: 'remove rotatedAt: Kubernetes renews a ServiceAccount''s tokens'
                  rule: self.type != 'ServiceAccount' || !has(self.rotatedAt)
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
              quotas:
                description: What all of the user's clients together may use of each broker.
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
              secretName:
                description: 'The Secret that the operator keeps for the user''s applications: by default of the resource''s name.'
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
            required:
            - authentication
            - cluster
            type: object
          status:
            default:
              observedGeneration: -1
            description: The user as it was last seen.
            nullable: true
            properties:
              clusterId:
                description: The id of the cluster in which the user has credentials.
                nullable: true
                type: string
              conditions:
                default: []
                description: 'Ready: the Secret works, and the ACLs and quotas match the spec.'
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
              groups:
                default: []
                description: 'For a tenant: the groups that it may join, as far as they have offsets. At most 50 are listed.'
                items:
                  description: How far a group is behind.
                  properties:
                    lag:
                      description: The records that it has yet to finish, to two digits.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    name:
                      description: Its name in Kafka.
                      type: string
                  required:
                  - lag
                  - name
                  type: object
                type: array
              keptTopics:
                description: 'On a tenant''s first KafkaUser by name: the topics under its prefix that have no KafkaTopic. At most 100.'
                items:
                  type: string
                nullable: true
                type: array
              observedGeneration:
                description: The generation of the spec that this describes; -1 before the first reconcile.
                format: int64
                type: integer
              principal:
                description: The user's name in ACLs and in a cluster's superUsers.
                nullable: true
                type: string
              rights:
                default: []
                description: What it may do, by Kafka's names, with the topics that are shared with it. At most the first 100 are listed.
                items:
                  type: string
                type: array
              rotatedAt:
                description: The `rotatedAt` that was last acted on.
                nullable: true
                type: string
              secretName:
                description: The Secret that holds the user's credentials.
                nullable: true
                type: string
              tenancy:
                description: 'For a tenant: its prefix and its limits.'
                nullable: true
                type: string
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: KafkaUser
        type: object
    served: true
    storage: true
    subresources:
      status: {}
