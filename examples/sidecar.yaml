# Each broker's pod has a sidecar that logs how full its volume is.
apiVersion: kraftd.io/v1alpha1
kind: KafkaCluster
metadata:
  name: sidecar
spec:
  replicas: 3
  podTemplate:
    containers:
      - name: disk-usage
        image: busybox:1.37
        command: [sh, -c, "trap exit TERM; while df -h /kafka; do sleep 60 & wait; done"]
        volumeMounts: [{name: data, mountPath: /kafka, readOnly: true}]
