# Prometheus rules. They expect the labels namespace, kafka_cluster and pod, which the chart's PodMonitors add.
groups:
  - name: kraftd
    rules:
      # A group's coordinator knows its offsets, and each partition's leader knows the end.
      - record: kafka_consumergroup_lag
        expr: |
          clamp_min(
            max by (namespace, kafka_cluster, topic, partition) (kafka_topic_partition_current_offset{kafka_cluster!=""})
            - on (namespace, kafka_cluster, topic, partition) group_right ()
            max by (namespace, kafka_cluster, consumergroup, topic, partition) (kafka_consumergroup_current_offset{kafka_cluster!=""}),
            0
          )

      - alert: KafkaUnavailable
        expr: |
          kraftd_cluster_condition{condition="Available"} == 0
          unless on (namespace, kafka_cluster) kraftd_cluster_condition_info{condition="Available", reason="Stopped"}
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Clients cannot read and write every partition of {{ $labels.namespace }}/{{ $labels.kafka_cluster }}"
          runbook_url: docs/troubleshooting.md#start-here

      - alert: KafkaNoQuorumLeader
        expr: |
          sum by (namespace, kafka_cluster) (kafka_controller_kafkacontroller_activecontrollercount{kafka_cluster!=""}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The quorum of {{ $labels.namespace }}/{{ $labels.kafka_cluster }} has no leader"
          runbook_url: docs/troubleshooting.md#the-quorum-has-no-leader

      - alert: KafkaPartitionsOffline
        expr: |
          sum by (namespace, kafka_cluster) (kafka_controller_kafkacontroller_offlinepartitionscount{kafka_cluster!=""}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.namespace }}/{{ $labels.kafka_cluster }} have no leader"
          runbook_url: docs/troubleshooting.md#partitions-have-no-leader

      - alert: KafkaUnderMinIsr
        expr: |
          sum by (namespace, kafka_cluster) (kafka_server_replicamanager_underminisrpartitioncount{kafka_cluster!=""}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.namespace }}/{{ $labels.kafka_cluster }} refuse writes at acks=all"
          runbook_url: docs/troubleshooting.md#writes-are-refused

      - alert: KafkaUnderReplicatedPartitions
        expr: |
          sum by (namespace, kafka_cluster) (kafka_server_replicamanager_underreplicatedpartitions{kafka_cluster!=""}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.namespace }}/{{ $labels.kafka_cluster }} are under-replicated"
          runbook_url: docs/troubleshooting.md#partitions-are-under-replicated

      - alert: KafkaVoterLagging
        expr: |
          kraftd_quorum_voter_lag_records > 50
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Voter {{ $labels.voter }} of {{ $labels.namespace }}/{{ $labels.kafka_cluster }} is {{ $value }} records behind"
          runbook_url: docs/troubleshooting.md#a-voter-lags

      - alert: KafkaDiskNearlyFull
        expr: |
          1 - kraftd_disk_available_bytes / kraftd_disk_size_bytes > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.namespace }}/{{ $labels.pod }} is {{ $value | humanizePercentage }} full"
          runbook_url: docs/troubleshooting.md#a-disk-is-full-or-has-failed

      - alert: KafkaLogDirectoryOffline
        expr: |
          kafka_log_logmanager_offlinelogdirectorycount{kafka_cluster!=""} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A log directory of {{ $labels.namespace }}/{{ $labels.pod }} has failed"
          runbook_url: docs/troubleshooting.md#a-disk-is-full-or-has-failed

      - alert: KafkaReplicaDamaged
        expr: |
          kraftd_damaged_replicas{kafka_cluster!=""} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replicas on {{ $labels.namespace }}/{{ $labels.pod }} are damaged, and have not been repaired"
          runbook_url: docs/troubleshooting.md#a-replica-is-damaged

      - alert: KafkaConsumerStalled
        expr: |
          count by (namespace, kafka_cluster, consumergroup) (
            min_over_time(kafka_consumergroup_lag{kafka_cluster!=""}[10m]) > 1
            and on (namespace, kafka_cluster, consumergroup, topic, partition)
            changes(kafka_consumergroup_current_offset{kafka_cluster!=""}[10m]) == 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The group {{ $labels.consumergroup }} has stopped reading {{ $value }} partitions of {{ $labels.namespace }}/{{ $labels.kafka_cluster }}"
          runbook_url: docs/troubleshooting.md#a-group-has-stopped-reading

      - alert: KafkaClusterStalled
        expr: |
          kraftd_cluster_condition{condition="Stalled"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The operator needs a person for {{ $labels.namespace }}/{{ $labels.kafka_cluster }}"
          runbook_url: docs/troubleshooting.md#the-operator-has-stalled

      - alert: KraftdOperatorMissing
        expr: |
          absent(kraftd_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No operator is active, so status is frozen and deleted pods do not come back"
          runbook_url: docs/troubleshooting.md#the-operator-is-missing

      - alert: KraftdReconcilesFailing
        expr: |
          rate(kraftd_operator_reconcile_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The operator's reconciles keep failing"
          runbook_url: docs/troubleshooting.md#the-operator-is-missing
