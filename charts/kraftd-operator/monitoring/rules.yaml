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

      # What the operator last said stands when its metrics vanish, so that no alert ends for that reason. A cluster is
      # taken for deleted only when its nodes are gone too, and an operator has been at work without errors for a while.
      - record: kraftd_cluster_condition_last
        expr: |
          max by (namespace, kafka_cluster, condition, status, reason) (kraftd_cluster_condition_info)
          or on (namespace, kafka_cluster) (
            kraftd_cluster_condition_last and on (namespace, kafka_cluster) kraftd_ready
            or kraftd_cluster_condition_last unless on () (
              kraftd_operator_leader == 1
              and kraftd_operator_leader offset 3m == 1
              unless resets(kraftd_operator_reconcile_duration_seconds_count[3m]) > 0
              unless increase(kraftd_operator_reconcile_errors_total[5m]) > 0
            )
          )

      - record: kraftd_resources_not_ready_last
        expr: |
          max by (namespace, kafka_cluster, kind) (kraftd_resources_not_ready)
          or (
            kraftd_resources_not_ready_last
            and on (namespace, kafka_cluster) kraftd_cluster_condition_last
            unless on (namespace, kafka_cluster) kraftd_cluster_condition_info
          )

      - record: kraftd_certificate_expiry_last
        expr: |
          min by (namespace, kafka_cluster, secret) (kraftd_certificate_expiry_timestamp_seconds)
          or (
            kraftd_certificate_expiry_last
            and on (namespace, kafka_cluster) kraftd_cluster_condition_last
            unless on (namespace, kafka_cluster) kraftd_cluster_condition_info
          )

      # The time that a certificate had left when it was new, or first seen.
      - record: kraftd_certificate_life_seconds
        expr: |
          (kraftd_certificate_life_seconds and changes(kraftd_certificate_expiry_last[5m]) == 0)
          or kraftd_certificate_expiry_last - time()

      - alert: KafkaUnavailable
        expr: |
          max by (namespace, kafka_cluster) (
            kraftd_cluster_condition_last{condition="Available", status="False", reason!="Stopped"}
          )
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

      - alert: KafkaDiskFull
        expr: |
          kraftd_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.namespace }}/{{ $labels.pod }} is full, and refuses producers"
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

      - alert: KafkaStrayReplicas
        expr: |
          kraftd_stray_replicas > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replicas on {{ $labels.namespace }}/{{ $labels.pod }} hold records that no topic serves"
          runbook_url: docs/troubleshooting.md#a-broker-has-stray-replicas

      - alert: KafkaLoginsFailing
        expr: |
          sum by (namespace, kafka_cluster, listener) (
            increase(kafka_server_socket_server_metrics_failed_authentication_total{kafka_cluster!=""}[5m])
          ) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Logins keep failing on the listener {{ $labels.listener }} of {{ $labels.namespace }}/{{ $labels.kafka_cluster }}"
          runbook_url: docs/troubleshooting.md#logins-fail

      # Issuers renew with a third of the life left. A fixed time would fire for ever on a certificate that lives for a day.
      - alert: KafkaCertificateExpiring
        expr: |
          kraftd_certificate_expiry_last - time() < clamp(kraftd_certificate_life_seconds / 4, 0, 30 * 86400)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The certificate in {{ $labels.namespace }}/{{ $labels.secret }} has not been renewed. Time left: {{ $value | humanizeDuration }}"
          runbook_url: docs/troubleshooting.md#a-certificate-is-about-to-expire

      - alert: KafkaResourcesNotReady
        expr: |
          kraftd_resources_not_ready_last > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the {{ $labels.kind }}s of {{ $labels.namespace }}/{{ $labels.kafka_cluster }} are not ready"
          runbook_url: docs/troubleshooting.md#topics-or-users-are-not-ready

      - alert: KafkaAvailabilityUnknown
        expr: |
          max by (namespace, kafka_cluster) (kraftd_cluster_condition_last{condition="Available", status="Unknown"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The operator cannot tell whether {{ $labels.namespace }}/{{ $labels.kafka_cluster }} serves"
          runbook_url: docs/troubleshooting.md#the-operator-cannot-reach-a-cluster

      - alert: KafkaClusterStalled
        expr: |
          max by (namespace, kafka_cluster) (kraftd_cluster_condition_last{condition="Stalled", status="True"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The operator needs a person for {{ $labels.namespace }}/{{ $labels.kafka_cluster }}"
          runbook_url: docs/troubleshooting.md#the-operator-has-stalled

      - alert: KafkaClusterDiskPressure
        expr: |
          max by (namespace, kafka_cluster) (kraftd_cluster_condition_last{condition="DiskPressure", status="True"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A volume of {{ $labels.namespace }}/{{ $labels.kafka_cluster }} will fill. The condition DiskPressure says which, and when"
          runbook_url: docs/troubleshooting.md#a-disk-is-full-or-has-failed

      - alert: KafkaTieringFailing
        expr: |
          max by (namespace, kafka_cluster) (
            kraftd_cluster_condition_last{condition="TieringHealthy", status!="True", reason!="Stopped"}
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disks of {{ $labels.namespace }}/{{ $labels.kafka_cluster }} may fill, and old records be unreadable. The condition TieringHealthy says why"
          runbook_url: docs/troubleshooting.md#tiered-storage-does-not-work

      - alert: KafkaBackupBehind
        expr: |
          max by (namespace, kafka_cluster) (
            kraftd_cluster_condition_last{condition="BackupCurrent", status!="True", reason!~"Stopped|RecordsMissed"}
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The backup of {{ $labels.namespace }}/{{ $labels.kafka_cluster }} is behind. The condition BackupCurrent says why"
          runbook_url: docs/troubleshooting.md#the-backup-is-behind

      # A backup that is behind for another reason may miss records too, so the pod's own figure counts as well.
      - alert: KafkaBackupMissedRecords
        expr: |
          max by (namespace, kafka_cluster) (
            kraftd_cluster_condition_last{condition="BackupCurrent", reason="RecordsMissed"}
            or kraftd_backup_problem{reason="RecordsMissed"} == 1
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Retention has removed records of {{ $labels.namespace }}/{{ $labels.kafka_cluster }} before its backup had them"
          runbook_url: docs/troubleshooting.md#the-backup-is-behind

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
