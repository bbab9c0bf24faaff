apacheKafka:
  budget:
    metadata:
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      minAvailable: 2
      selector:
        matchLabels:
          app.kubernetes.io/component: broker
          app.kubernetes.io/managed-by: kraftd-operator
          kraftd.io/cluster: demo
          kraftd.io/pool: null
      unhealthyPodEvictionPolicy: AlwaysAllow
  claim:
    metadata:
      annotations:
        argocd.argoproj.io/compare-options: IgnoreExtraneous
        argocd.argoproj.io/sync-options: Prune=false,Delete=false
        kraftd.io/ledger: '{"brokers":[],"clusterId":"cluster-0","controllers":[9000],"draining":[],"dynamic":false,"foundedAt":0,"home":{"cluster":"demo","namespace":"test"},"recovery":null,"retiring":[],"serial":0,"settings":[],"uneven":false,"voters":[{"directoryId":null,"nodeId":9000}]}'
        kraftd.io/record: '{"founding":{"clusterId":"cluster-0","combined":false,"controllers":1,"defaultApacheKafkaImage":"apache/kafka:4.4.0","defaultImage":"kraftd:1","home":{"cluster":"demo","namespace":"test"},"minIsr":1,"replicationFactor":1},"state":"Granted"}'
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
      name: data-demo-broker-0
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 10Gi
  connection:
    data:
      bootstrap.servers: demo:9092
      cluster.id: cluster-0
    metadata:
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo-connection
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
  lastGood:
    controllers:
      podTemplate:
        priorityClassName: high
      resources:
        requests:
          cpu: '1'
    engine: ApacheKafka
    resources:
      limits:
        memory: 2Gi
  pods:
  - metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'
        kraftd.io/order: '{"advertised":null,"founding":{"clusterId":"cluster-0","combined":false,"controllers":1,"defaultApacheKafkaImage":"apache/kafka:4.4.0","defaultImage":"kraftd:1","home":{"cluster":"demo","namespace":"test"},"minIsr":1,"replicationFactor":1},"ledger":null,"order":"Serve","rack":null,"stamp":{"clusterId":"A","directoryId":"D","nodeId":0}}'
        kraftd.io/revision: '{"config":"1af675ff976a9946","engine":"a1a5775f2af67676","image":"e3b14f5a5c4275e0","listeners":"c8dca8a50a43fc19","resources":"94177375b227c23a","roles":"dc02ce0171f9f814"}'
        kraftd.io/server.properties: |
          advertised.listeners=PLAIN://demo-broker-0.test.svc:9092,REPLICATION://demo-broker-0.test.svc:9091
          controller.listener.names=CONTROLLER
          controller.quorum.voters=9000@demo-controller-9000.test.svc:9090
          default.replication.factor=1
          inter.broker.listener.name=REPLICATION
          listener.name.controller.ssl.keystore.location=/etc/kraftd-tls/node.pem
          listener.name.controller.ssl.keystore.type=PEM
          listener.name.controller.ssl.truststore.location=/etc/kraftd-tls/node-ca.crt
          listener.name.controller.ssl.truststore.type=PEM
          listener.name.replication.ssl.client.auth=required
          listener.name.replication.ssl.keystore.location=/etc/kraftd-tls/node.pem
          listener.name.replication.ssl.keystore.type=PEM
          listener.name.replication.ssl.principal.mapping.rules=RULE:^.*$/kraftd:node/
          listener.name.replication.ssl.truststore.location=/etc/kraftd-tls/node-ca.crt
          listener.name.replication.ssl.truststore.type=PEM
          listener.security.protocol.map=CONTROLLER:SSL,REPLICATION:SSL,PLAIN:PLAINTEXT
          listeners=PLAIN://:9092,REPLICATION://:9091
          log.dirs=/var/lib/kraftd/log
          node.id=0
          offsets.topic.replication.factor=1
          process.roles=broker
          transaction.state.log.min.isr=1
          transaction.state.log.replication.factor=1
        kubectl.kubernetes.io/default-container: kafka
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
      name: demo-broker-0
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      automountServiceAccountToken: false
      containers:
      - command:
        - /tmp/kraftd-operator
        - volume
        - serve
        - --apache-kafka
        env:
        - name: KRAFTD_HTTP_ADDRESS
          value: :9404
        - name: KRAFTD_LATE_RETRIES
          value: 'true'
        - name: KAFKA_HEAP_OPTS
          value: -XX:MaxRAMPercentage=50
        image: apache/kafka:4.4.0
        name: kafka
        ports:
        - containerPort: 9092
          name: plain
        - containerPort: 9091
          name: replication
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: 9404
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          limits:
            memory: 2Gi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 2147483647
          httpGet:
            path: /livez
            port: 9404
          periodSeconds: 1
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
        - mountPath: /tmp
          name: scratch
      - command:
        - kraftd-operator
        - apache-kafka
        - probes
        - --node-id=0
        - --host=demo-broker-0.test.svc
        image: kraftd:1
        name: kraftd
        resources:
          limits:
            cpu: 100m
            memory: 128Mi
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
        - mountPath: /tmp
          name: scratch
      enableServiceLinks: false
      initContainers:
      - command:
        - kraftd-operator
        - apache-kafka
        - lend
        image: kraftd:1
        name: kraftd-agent
        resources:
          limits:
            memory: 2Gi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
        - mountPath: /tmp
          name: scratch
      securityContext:
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 120
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: broker
            app.kubernetes.io/managed-by: kraftd-operator
            kraftd.io/cluster: demo
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: broker
            app.kubernetes.io/managed-by: kraftd-operator
            kraftd.io/cluster: demo
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: data
        persistentVolumeClaim:
          claimName: data-demo-broker-0
      - name: tls
        secret:
          secretName: demo-broker-0-tls
      - downwardAPI:
          items:
          - fieldRef:
              fieldPath: metadata.annotations['kraftd.io/server.properties']
            path: server.properties
          - fieldRef:
              fieldPath: metadata.annotations['kraftd.io/order']
            path: order.json
          - fieldRef:
              fieldPath: metadata.namespace
            path: namespace
        name: files
      - emptyDir: {}
        name: scratch
  - metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'
        kraftd.io/order: '{"order":"Inspect"}'
        kraftd.io/revision: '{"config":"1af675ff976a9946","engine":"a1a5775f2af67676","image":"e3b14f5a5c4275e0","listeners":"09612b07b5ecb5a5","podTemplate":"2156de04cf45255e","resources":"5d803a9259cdbc16","roles":"562f9b7c2dcda901"}'
        kraftd.io/server.properties: |
          advertised.listeners=CONTROLLER://demo-controller-9000.test.svc:9090
          controller.listener.names=CONTROLLER
          controller.quorum.voters=9000@demo-controller-9000.test.svc:9090
          default.replication.factor=1
          listener.name.controller.ssl.client.auth=required
          listener.name.controller.ssl.keystore.location=/etc/kraftd-tls/node.pem
          listener.name.controller.ssl.keystore.type=PEM
          listener.name.controller.ssl.principal.mapping.rules=RULE:^.*$/kraftd:node/
          listener.name.controller.ssl.truststore.location=/etc/kraftd-tls/node-ca.crt
          listener.name.controller.ssl.truststore.type=PEM
          listener.security.protocol.map=CONTROLLER:SSL
          listeners=CONTROLLER://:9090
          log.dirs=/var/lib/kraftd/log
          min.insync.replicas=1
          node.id=9000
          offsets.topic.replication.factor=1
          process.roles=controller
          transaction.state.log.min.isr=1
          transaction.state.log.replication.factor=1
        kubectl.kubernetes.io/default-container: kafka
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '9000'
        kraftd.io/pool: controller
        kraftd.io/voter: 'true'
      name: demo-controller-9000
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      automountServiceAccountToken: false
      containers:
      - command:
        - /tmp/kraftd-operator
        - volume
        - serve
        - --apache-kafka
        env:
        - name: KRAFTD_HTTP_ADDRESS
          value: :9404
        - name: KRAFTD_LATE_RETRIES
          value: 'true'
        image: apache/kafka:4.4.0
        name: kafka
        ports:
        - containerPort: 9090
          name: controller
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: 9404
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: '1'
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 2147483647
          httpGet:
            path: /livez
            port: 9404
          periodSeconds: 1
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
        - mountPath: /tmp
          name: scratch
      - command:
        - kraftd-operator
        - apache-kafka
        - probes
        - --node-id=9000
        - --host=demo-controller-9000.test.svc
        image: kraftd:1
        name: kraftd
        resources:
          requests:
            cpu: 100m
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
        - mountPath: /tmp
          name: scratch
      enableServiceLinks: false
      initContainers:
      - command:
        - kraftd-operator
        - volume
        - prepare
        image: kraftd:1
        name: volume
        resources:
          requests:
            cpu: '1'
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
      - command:
        - kraftd-operator
        - apache-kafka
        - lend
        image: kraftd:1
        name: kraftd-agent
        resources:
          requests:
            cpu: '1'
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
        - mountPath: /tmp
          name: scratch
      priorityClassName: high
      securityContext:
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 120
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: controller
            app.kubernetes.io/managed-by: kraftd-operator
            kraftd.io/cluster: demo
            kraftd.io/voter: 'true'
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: controller
            app.kubernetes.io/managed-by: kraftd-operator
            kraftd.io/cluster: demo
            kraftd.io/voter: 'true'
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: data
        persistentVolumeClaim:
          claimName: data-demo-controller-9000
      - name: tls
        secret:
          secretName: demo-controller-9000-tls
      - downwardAPI:
          items:
          - fieldRef:
              fieldPath: metadata.annotations['kraftd.io/server.properties']
            path: server.properties
          - fieldRef:
              fieldPath: metadata.annotations['kraftd.io/order']
            path: order.json
          - fieldRef:
              fieldPath: metadata.namespace
            path: namespace
        name: files
      - emptyDir: {}
        name: scratch
  policies:
  - metadata:
      annotations:
        kraftd.io/revision: 3660b1a1c50d098e
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ingress:
      - from:
        - namespaceSelector: null
          podSelector:
            matchLabels:
              app.kubernetes.io/managed-by: kraftd-operator
              kraftd.io/cluster: demo
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: ''
          podSelector:
            matchLabels:
              app.kubernetes.io/name: kraftd-operator
        ports:
        - port: 9090
        - port: 9091
      - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: ''
          podSelector:
            matchLabels:
              app.kubernetes.io/name: kraftd-operator
        ports:
        - port: 9404
      - from:
        - namespaceSelector: null
          podSelector: {}
        ports:
        - port: 9092
      podSelector:
        matchLabels:
          app.kubernetes.io/managed-by: kraftd-operator
          kraftd.io/cluster: demo
      policyTypes:
      - Ingress
  services:
  - metadata:
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
      name: demo-broker-0
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ports:
      - name: plain
        port: 9092
        targetPort: 9092
      - name: replication
        port: 9091
        targetPort: 9091
      publishNotReadyAddresses: true
      selector:
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
  - metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '9000'
        kraftd.io/pool: controller
      name: demo-controller-9000
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ports:
      - name: controller
        port: 9090
        targetPort: 9090
      publishNotReadyAddresses: true
      selector:
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/node-id: '9000'
  - metadata:
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo-bootstrap
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ports:
      - name: plain
        port: 9092
        targetPort: 9092
      publishNotReadyAddresses: null
      selector:
        app.kubernetes.io/component: broker
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/pool: null
elaborate:
  budget:
    metadata:
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      minAvailable: 2
      selector:
        matchLabels:
          app.kubernetes.io/component: broker
          app.kubernetes.io/managed-by: kraftd-operator
          kraftd.io/cluster: demo
          kraftd.io/pool: null
      unhealthyPodEvictionPolicy: AlwaysAllow
  claim:
    metadata:
      annotations:
        argocd.argoproj.io/compare-options: IgnoreExtraneous
        argocd.argoproj.io/sync-options: Prune=false,Delete=false
        kraftd.io/ledger: '{"brokers":[],"clusterId":"cluster-0","controllers":[0,1,2],"draining":[],"dynamic":false,"foundedAt":0,"home":{"cluster":"demo","namespace":"test"},"recovery":null,"retiring":[],"serial":0,"settings":[],"uneven":false,"voters":[{"directoryId":null,"nodeId":0},{"directoryId":null,"nodeId":1},{"directoryId":null,"nodeId":2}]}'
        kraftd.io/record: '{"founding":{"clusterId":"cluster-0","combined":true,"controllers":3,"defaultApacheKafkaImage":"apache/kafka:4.4.0","defaultImage":"kraftd:1","home":{"cluster":"demo","namespace":"test"},"minIsr":2,"replicationFactor":3},"state":"Granted"}'
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
      name: data-demo-broker-0
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 20Gi
      storageClassName: fast
  connection:
    data:
      bootstrap.servers: demo:9092
      cluster.id: cluster-0
    metadata:
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo-connection
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
  lastGood:
    images:
      kraftd: kraftd:2
    podTemplate:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: disk
                operator: Exists
      annotations:
        kraftd.io/order: dropped
        note: kept
      env:
      - name: RUST_LOG
        value: debug
      imagePullSecrets:
      - name: pull
      labels:
        team: shop
      nodeSelector:
        pool: kafka
      priorityClassName: high
      securityContext:
        runAsUser: 7
      terminationGracePeriodSeconds: 30
      tolerations:
      - key: kafka
        operator: Exists
      topologySpreadConstraints:
      - maxSkew: 2
        topologyKey: row
        whenUnsatisfiable: DoNotSchedule
    rack:
      topologyKey: topology.kubernetes.io/zone
    resources:
      limits:
        memory: 2Gi
      requests:
        memory: 1Gi
  pods:
  - metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'
        kraftd.io/order: '{"advertised":null,"founding":{"clusterId":"cluster-0","combined":true,"controllers":3,"defaultApacheKafkaImage":"apache/kafka:4.4.0","defaultImage":"kraftd:1","home":{"cluster":"demo","namespace":"test"},"minIsr":2,"replicationFactor":3},"ledger":null,"order":"Serve","rack":null,"stamp":{"clusterId":"A","directoryId":"D","nodeId":0}}'
        kraftd.io/revision: '{"authorization":"e09ab21ccb9d9077","config":"aba95b1c18c501ef","image":"e3ade95a5c3f92b7","listeners":"7d44a7435dbf5526","podTemplate":"210f3eed943ef422","rack":"cbece68d033fd74b","resources":"bb878a49d21a4ee8","restartedAt":"9043a289e408fbe3","roles":"258d67ac9d9324fa"}'
        kraftd.io/server.properties: |
          advertised.listeners=PLAIN://demo-broker-0.test.svc:9092,MUTUAL://demo-broker-0.test.svc:9093,PORT://demo-broker-0.test.svc:9094,FAR://demo-broker-0.test.svc:9095,REPLICATION://demo-broker-0.test.svc:9091,CONTROLLER://demo-broker-0.test.svc:9090
          authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
          connections.max.reauth.ms=600000
          controller.listener.names=CONTROLLER
          controller.quorum.voters=0@demo-broker-0.test.svc:9090,1@demo-broker-1.test.svc:9090,2@demo-broker-2.test.svc:9090
          default.replication.factor=3
          inter.broker.listener.name=REPLICATION
          listener.name.controller.ssl.client.auth=required
          listener.name.controller.ssl.keystore.location=/etc/kraftd-tls/node.pem
          listener.name.controller.ssl.keystore.type=PEM
          listener.name.controller.ssl.principal.mapping.rules=RULE:^.*$/kraftd:node/
          listener.name.controller.ssl.truststore.location=/etc/kraftd-tls/node-ca.crt
          listener.name.controller.ssl.truststore.type=PEM
          listener.name.far.sasl.enabled.mechanisms=SCRAM-SHA-512,SCRAM-SHA-256
          listener.name.far.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
          listener.name.far.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
          listener.name.far.ssl.keystore.location=/etc/kraftd-tls/listener-far.pem
          listener.name.far.ssl.keystore.type=PEM
          listener.name.mutual.ssl.client.auth=required
          listener.name.mutual.ssl.keystore.location=/etc/kraftd-tls/listener-mutual.pem
          listener.name.mutual.ssl.keystore.type=PEM
          listener.name.mutual.ssl.truststore.location=/etc/kraftd-tls/client-ca.crt
          listener.name.mutual.ssl.truststore.type=PEM
          listener.name.replication.ssl.client.auth=required
          listener.name.replication.ssl.keystore.location=/etc/kraftd-tls/node.pem
          listener.name.replication.ssl.keystore.type=PEM
          listener.name.replication.ssl.principal.mapping.rules=RULE:^.*$/kraftd:node/
          listener.name.replication.ssl.truststore.location=/etc/kraftd-tls/node-ca.crt
          listener.name.replication.ssl.truststore.type=PEM
          listener.security.protocol.map=CONTROLLER:SSL,REPLICATION:SSL,PLAIN:PLAINTEXT,MUTUAL:SSL,PORT:PLAINTEXT,FAR:SASL_SSL
          listeners=PLAIN://:9092,MUTUAL://:9093,PORT://:9094,FAR://:9095,REPLICATION://:9091,CONTROLLER://:9090
          log.dirs=/var/lib/kraftd/log
          min.insync.replicas=2
          node.id=0
          num.partitions=3
          offsets.topic.replication.factor=3
          process.roles=broker,controller
          super.users=User:kraftd:node;User:admin
          transaction.state.log.min.isr=2
          transaction.state.log.replication.factor=3
        kubectl.kubernetes.io/default-container: kraftd
        note: kept
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
        kraftd.io/voter: 'true'
        team: shop
      name: demo-broker-0
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: disk
                operator: Exists
      automountServiceAccountToken: false
      containers:
      - command:
        - kraftd-operator
        - volume
        - serve
        env:
        - name: RUST_LOG
          value: debug
        - name: KRAFTD_HTTP_ADDRESS
          value: :9404
        - name: KRAFTD_LATE_RETRIES
          value: 'true'
        image: kraftd:2
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /livez
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: kraftd
        ports:
        - containerPort: 9092
          name: plain
        - containerPort: 9093
          name: mutual
        - containerPort: 9094
          name: port
        - containerPort: 9095
          name: far
        - containerPort: 9091
          name: replication
        - containerPort: 9090
          name: controller
        - containerPort: 9404
          name: http
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 50m
            memory: 1Gi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 2147483647
          httpGet:
            path: /livez
            port: http
          periodSeconds: 1
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
      enableServiceLinks: false
      imagePullSecrets:
      - name: pull
      nodeSelector:
        pool: kafka
      priorityClassName: high
      securityContext:
        runAsUser: 7
      terminationGracePeriodSeconds: 30
      tolerations:
      - key: kafka
        operator: Exists
      topologySpreadConstraints:
      - maxSkew: 2
        topologyKey: row
        whenUnsatisfiable: DoNotSchedule
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: broker
            app.kubernetes.io/managed-by: kraftd-operator
            kraftd.io/cluster: demo
            kraftd.io/pool: broker
            kraftd.io/voter: 'true'
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: DoNotSchedule
      volumes:
      - name: data
        persistentVolumeClaim:
          claimName: data-demo-broker-0
      - name: tls
        secret:
          secretName: demo-broker-0-tls
      - downwardAPI:
          items:
          - fieldRef:
              fieldPath: metadata.annotations['kraftd.io/server.properties']
            path: server.properties
          - fieldRef:
              fieldPath: metadata.annotations['kraftd.io/order']
            path: order.json
          - fieldRef:
              fieldPath: metadata.namespace
            path: namespace
        name: files
  policies:
  - metadata:
      annotations:
        kraftd.io/revision: 11dbd9c5d88d01cd
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ingress:
      - from:
        - namespaceSelector: null
          podSelector:
            matchLabels:
              app.kubernetes.io/managed-by: kraftd-operator
              kraftd.io/cluster: demo
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kraftd
          podSelector:
            matchLabels:
              app.kubernetes.io/name: kraftd-operator
        ports:
        - port: 9090
        - port: 9091
        - port: 15008
      - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kraftd
          podSelector:
            matchLabels:
              app.kubernetes.io/name: kraftd-operator
        - namespaceSelector:
            matchLabels:
              team: shop
        ports:
        - port: 9404
        - port: 15008
      - from:
        - namespaceSelector: null
          podSelector: {}
        ports:
        - port: 9092
        - port: 15008
      - from:
        - namespaceSelector:
            matchLabels:
              team: shop
        ports:
        - port: 9093
        - port: 15008
      - from: null
        ports:
        - port: 9094
      - from: null
        ports:
        - port: 9095
      - from:
        - ipBlock:
            cidr: 169.254.7.127/32
        - ipBlock:
            cidr: fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128
        ports:
        - port: 9404
      podSelector:
        matchLabels:
          app.kubernetes.io/managed-by: kraftd-operator
          kraftd.io/cluster: demo
      policyTypes:
      - Ingress
  - metadata:
      annotations:
        kraftd.io/revision: 2f34fefac438df18
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo.egress
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      egress:
      - ports:
        - port: 9090
        - port: 9091
        - port: 15008
        to:
        - namespaceSelector: null
          podSelector:
            matchLabels:
              app.kubernetes.io/managed-by: kraftd-operator
              kraftd.io/cluster: demo
      - ports:
        - port: 53
          protocol: UDP
        - port: 53
          protocol: TCP
        to: null
      - ports: null
        to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
          podSelector:
            matchLabels:
              k8s-app: kube-dns
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: openshift-dns
      podSelector:
        matchExpressions:
        - key: kraftd.io/node-id
          operator: In
          values:
          - '0'
          - '1'
          - '2'
        matchLabels:
          app.kubernetes.io/managed-by: kraftd-operator
          kraftd.io/cluster: demo
      policyTypes:
      - Egress
  services:
  - metadata:
      annotations:
        kraftd.io/annotations: ''
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
      name: demo-broker-0-port
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      loadBalancerSourceRanges: null
      ports:
      - name: port
        nodePort: 30000
        port: 9094
        targetPort: 9094
      publishNotReadyAddresses: true
      selector:
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
      type: NodePort
  - metadata:
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
      name: demo-broker-0
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ports:
      - name: plain
        port: 9092
        targetPort: 9092
      - name: mutual
        port: 9093
        targetPort: 9093
      - name: replication
        port: 9091
        targetPort: 9091
      - name: controller
        port: 9090
        targetPort: 9090
      publishNotReadyAddresses: true
      selector:
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
  - metadata:
      annotations:
        dns: 0.example
        kraftd.io/annotations: dns
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
      name: demo-broker-0-far
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      loadBalancerClass: own
      loadBalancerSourceRanges:
      - 192.0.2.0/24
      ports:
      - name: far
        port: 9095
        targetPort: 9095
      publishNotReadyAddresses: true
      selector:
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
      type: LoadBalancer
  - metadata:
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo-bootstrap
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ports:
      - name: plain
        port: 9092
        targetPort: 9092
      - name: mutual
        port: 9093
        targetPort: 9093
      publishNotReadyAddresses: null
      selector:
        app.kubernetes.io/component: broker
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/pool: null
  - metadata:
      annotations:
        kraftd.io/annotations: ''
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo-bootstrap-port
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      loadBalancerSourceRanges: null
      ports:
      - name: port
        port: 9094
        targetPort: 9094
      publishNotReadyAddresses: null
      selector:
        app.kubernetes.io/component: broker
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/pool: null
      type: NodePort
  - metadata:
      annotations:
        dns: bootstrap.example
        kraftd.io/annotations: dns
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo-bootstrap-far
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      loadBalancerClass: own
      loadBalancerSourceRanges:
      - 192.0.2.0/24
      ports:
      - name: far
        port: 9095
        targetPort: 9095
      publishNotReadyAddresses: null
      selector:
        app.kubernetes.io/component: broker
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/pool: null
      type: LoadBalancer
plain:
  budget:
    metadata:
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      minAvailable: 2
      selector:
        matchLabels:
          app.kubernetes.io/component: broker
          app.kubernetes.io/managed-by: kraftd-operator
          kraftd.io/cluster: demo
          kraftd.io/pool: null
      unhealthyPodEvictionPolicy: AlwaysAllow
  claim:
    metadata:
      annotations:
        argocd.argoproj.io/compare-options: IgnoreExtraneous
        argocd.argoproj.io/sync-options: Prune=false,Delete=false
        kraftd.io/ledger: '{"brokers":[],"clusterId":"cluster-0","controllers":[9000,9001,9002],"draining":[],"dynamic":false,"foundedAt":0,"home":{"cluster":"demo","namespace":"test"},"recovery":null,"retiring":[],"serial":0,"settings":[],"uneven":false,"voters":[{"directoryId":null,"nodeId":9000},{"directoryId":null,"nodeId":9001},{"directoryId":null,"nodeId":9002}]}'
        kraftd.io/record: '{"founding":{"clusterId":"cluster-0","combined":false,"controllers":3,"defaultApacheKafkaImage":"apache/kafka:4.4.0","defaultImage":"kraftd:1","home":{"cluster":"demo","namespace":"test"},"minIsr":2,"replicationFactor":3},"state":"Granted"}'
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
      name: data-demo-broker-0
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 10Gi
  connection:
    data:
      bootstrap.servers: demo:9092
      cluster.id: cluster-0
    metadata:
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo-connection
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
  lastGood: {}
  pods:
  - metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'
        kraftd.io/order: '{"advertised":null,"founding":{"clusterId":"cluster-0","combined":false,"controllers":3,"defaultApacheKafkaImage":"apache/kafka:4.4.0","defaultImage":"kraftd:1","home":{"cluster":"demo","namespace":"test"},"minIsr":2,"replicationFactor":3},"ledger":null,"order":"Serve","rack":null,"stamp":{"clusterId":"A","directoryId":"D","nodeId":0}}'
        kraftd.io/revision: '{"config":"3a2f6a4407dcfd83","image":"e3b14f5a5c4275e0","listeners":"c8dca8a50a43fc19","roles":"dc02ce0171f9f814"}'
        kraftd.io/server.properties: |
          advertised.listeners=PLAIN://demo-broker-0.test.svc:9092,REPLICATION://demo-broker-0.test.svc:9091
          controller.listener.names=CONTROLLER
          controller.quorum.voters=9000@demo-controller-9000.test.svc:9090,9001@demo-controller-9001.test.svc:9090,9002@demo-controller-9002.test.svc:9090
          default.replication.factor=3
          inter.broker.listener.name=REPLICATION
          listener.name.controller.ssl.keystore.location=/etc/kraftd-tls/node.pem
          listener.name.controller.ssl.keystore.type=PEM
          listener.name.controller.ssl.truststore.location=/etc/kraftd-tls/node-ca.crt
          listener.name.controller.ssl.truststore.type=PEM
          listener.name.replication.ssl.client.auth=required
          listener.name.replication.ssl.keystore.location=/etc/kraftd-tls/node.pem
          listener.name.replication.ssl.keystore.type=PEM
          listener.name.replication.ssl.principal.mapping.rules=RULE:^.*$/kraftd:node/
          listener.name.replication.ssl.truststore.location=/etc/kraftd-tls/node-ca.crt
          listener.name.replication.ssl.truststore.type=PEM
          listener.security.protocol.map=CONTROLLER:SSL,REPLICATION:SSL,PLAIN:PLAINTEXT
          listeners=PLAIN://:9092,REPLICATION://:9091
          log.dirs=/var/lib/kraftd/log
          node.id=0
          offsets.topic.replication.factor=3
          process.roles=broker
          transaction.state.log.min.isr=2
          transaction.state.log.replication.factor=3
        kubectl.kubernetes.io/default-container: kraftd
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
      name: demo-broker-0
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      automountServiceAccountToken: false
      containers:
      - command:
        - kraftd-operator
        - volume
        - serve
        env:
        - name: KRAFTD_HTTP_ADDRESS
          value: :9404
        - name: KRAFTD_LATE_RETRIES
          value: 'true'
        image: kraftd:1
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /livez
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: kraftd
        ports:
        - containerPort: 9092
          name: plain
        - containerPort: 9091
          name: replication
        - containerPort: 9404
          name: http
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources: {}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 2147483647
          httpGet:
            path: /livez
            port: http
          periodSeconds: 1
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
      enableServiceLinks: false
      securityContext:
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 1000
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 120
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: broker
            app.kubernetes.io/managed-by: kraftd-operator
            kraftd.io/cluster: demo
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: broker
            app.kubernetes.io/managed-by: kraftd-operator
            kraftd.io/cluster: demo
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: data
        persistentVolumeClaim:
          claimName: data-demo-broker-0
      - name: tls
        secret:
          secretName: demo-broker-0-tls
      - downwardAPI:
          items:
          - fieldRef:
              fieldPath: metadata.annotations['kraftd.io/server.properties']
            path: server.properties
          - fieldRef:
              fieldPath: metadata.annotations['kraftd.io/order']
            path: order.json
          - fieldRef:
              fieldPath: metadata.namespace
            path: namespace
        name: files
  - metadata:
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'
        kraftd.io/order: '{"order":"Inspect"}'
        kraftd.io/revision: '{"config":"3a2f6a4407dcfd83","image":"e3b14f5a5c4275e0","listeners":"09612b07b5ecb5a5","roles":"562f9b7c2dcda901"}'
        kraftd.io/server.properties: |
          advertised.listeners=CONTROLLER://demo-controller-9000.test.svc:9090
          controller.listener.names=CONTROLLER
          controller.quorum.voters=9000@demo-controller-9000.test.svc:9090,9001@demo-controller-9001.test.svc:9090,9002@demo-controller-9002.test.svc:9090
          default.replication.factor=3
          listener.name.controller.ssl.client.auth=required
          listener.name.controller.ssl.keystore.location=/etc/kraftd-tls/node.pem
          listener.name.controller.ssl.keystore.type=PEM
          listener.name.controller.ssl.principal.mapping.rules=RULE:^.*$/kraftd:node/
          listener.name.controller.ssl.truststore.location=/etc/kraftd-tls/node-ca.crt
          listener.name.controller.ssl.truststore.type=PEM
          listener.security.protocol.map=CONTROLLER:SSL
          listeners=CONTROLLER://:9090
          log.dirs=/var/lib/kraftd/log
          min.insync.replicas=2
          node.id=9000
          offsets.topic.replication.factor=3
          process.roles=controller
          transaction.state.log.min.isr=2
          transaction.state.log.replication.factor=3
        kubectl.kubernetes.io/default-container: kraftd
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '9000'
        kraftd.io/pool: controller
        kraftd.io/voter: 'true'
      name: demo-controller-9000
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      automountServiceAccountToken: false
      containers:
      - command:
        - kraftd-operator
        - volume
        - serve
        env:
        - name: KRAFTD_HTTP_ADDRESS
          value: :9404
        - name: KRAFTD_LATE_RETRIES
          value: 'true'
        image: kraftd:1
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /livez
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: kraftd
        ports:
        - containerPort: 9090
          name: controller
        - containerPort: 9404
          name: http
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources: {}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 2147483647
          httpGet:
            path: /livez
            port: http
          periodSeconds: 1
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
      enableServiceLinks: false
      initContainers:
      - command:
        - kraftd-operator
        - volume
        - prepare
        image: kraftd:1
        name: volume
        resources: {}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/lib/kraftd
          name: data
        - mountPath: /etc/kraftd
          name: files
          readOnly: true
        - mountPath: /etc/kraftd-tls
          name: tls
          readOnly: true
      securityContext:
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 1000
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 120
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: controller
            app.kubernetes.io/managed-by: kraftd-operator
            kraftd.io/cluster: demo
            kraftd.io/voter: 'true'
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: controller
            app.kubernetes.io/managed-by: kraftd-operator
            kraftd.io/cluster: demo
            kraftd.io/voter: 'true'
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: data
        persistentVolumeClaim:
          claimName: data-demo-controller-9000
      - name: tls
        secret:
          secretName: demo-controller-9000-tls
      - downwardAPI:
          items:
          - fieldRef:
              fieldPath: metadata.annotations['kraftd.io/server.properties']
            path: server.properties
          - fieldRef:
              fieldPath: metadata.annotations['kraftd.io/order']
            path: order.json
          - fieldRef:
              fieldPath: metadata.namespace
            path: namespace
        name: files
  policies:
  - metadata:
      annotations:
        kraftd.io/revision: 3660b1a1c50d098e
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ingress:
      - from:
        - namespaceSelector: null
          podSelector:
            matchLabels:
              app.kubernetes.io/managed-by: kraftd-operator
              kraftd.io/cluster: demo
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: ''
          podSelector:
            matchLabels:
              app.kubernetes.io/name: kraftd-operator
        ports:
        - port: 9090
        - port: 9091
      - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: ''
          podSelector:
            matchLabels:
              app.kubernetes.io/name: kraftd-operator
        ports:
        - port: 9404
      - from:
        - namespaceSelector: null
          podSelector: {}
        ports:
        - port: 9092
      podSelector:
        matchLabels:
          app.kubernetes.io/managed-by: kraftd-operator
          kraftd.io/cluster: demo
      policyTypes:
      - Ingress
  services:
  - metadata:
      labels:
        app.kubernetes.io/component: broker
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
        kraftd.io/pool: broker
      name: demo-broker-0
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ports:
      - name: plain
        port: 9092
        targetPort: 9092
      - name: replication
        port: 9091
        targetPort: 9091
      publishNotReadyAddresses: true
      selector:
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/node-id: '0'
  - metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
        kraftd.io/node-id: '9000'
        kraftd.io/pool: controller
      name: demo-controller-9000
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ports:
      - name: controller
        port: 9090
        targetPort: 9090
      publishNotReadyAddresses: true
      selector:
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/node-id: '9000'
  - metadata:
      labels:
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: kraftd-operator
        app.kubernetes.io/name: kraftd
        kraftd.io/cluster: demo
      name: demo-bootstrap
      ownerReferences:
      - apiVersion: ''
        kind: ''
        name: demo
        uid: '1'
    spec:
      ports:
      - name: plain
        port: 9092
        targetPort: 9092
      publishNotReadyAddresses: null
      selector:
        app.kubernetes.io/component: broker
        app.kubernetes.io/managed-by: kraftd-operator
        kraftd.io/cluster: demo
        kraftd.io/pool: null
