# Generated from operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kafkapreviews.kraftd.io
spec:
  group: kraftd.io
  names:
    kind: KafkaPreview
    plural: kafkapreviews
    singular: kafkapreview
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Asks what a spec would do to a KafkaCluster. `kubectl kraftd preview` creates it, and deletes it again.
        properties:
          spec:
            description: What to preview.
            properties:
              cluster:
                description: The name of a KafkaCluster in this namespace. It need not exist.
                pattern: ^[a-z]([-a-z0-9]{0,34}[a-z0-9])?$
                type: string
              proposed:
                description: The whole spec that it would have.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - cluster
            - proposed
            type: object
          status:
            description: The operator's answer. It is given once.
            nullable: true
            properties:
              forecast:
                description: What would happen.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - forecast
            type: object
        required:
        - spec
        title: KafkaPreview
        type: object
    served: true
    storage: true
    subresources:
      status: {}
