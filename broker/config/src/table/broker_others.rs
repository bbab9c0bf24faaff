//! The settings of a node that kraftd knows, checks and describes, but does not act on.

use super::*;

others! {
    JVM => [
        int("background.threads").default("10").at_least(1).cluster_wide(),
        long("controller.performance.always.log.threshold.ms").default("2000").at_least(0).internal(),
        long("controller.performance.sample.period.ms").default("60000").at_least(100).internal(),
        int("controller.quorum.append.linger.ms").default("25").at_least(0),
        int("controller.socket.timeout.ms").default("30000"),
        int("delete.records.purgatory.purge.interval.requests").default("1"),
        list("early.start.listeners"),
        int("fetch.purgatory.purge.interval.requests").default("1000"),
        boolean("group.consumer.assignor.offload.enable").default("true").cluster_wide().internal(),
        int("group.consumer.regex.refresh.interval.ms").default("600000").at_least(10000).internal(),
        int("group.coordinator.append.linger.ms").default("-1").at_least(-1),
        int("group.coordinator.background.threads").default("2").at_least(1),
        int("group.coordinator.cached.buffer.max.bytes").default("1048588").at_least(524288).cluster_wide(),
        int("group.coordinator.threads").default("4").at_least(1),
        boolean("group.share.assignor.offload.enable").default("true").cluster_wide().internal(),
        string("group.share.dlq.manager.class.name").default("org.apache.kafka.server.share.dlq.DefaultShareGroupDLQManager").internal(),
        string("group.share.persister.class.name").default("org.apache.kafka.server.share.persister.DefaultStatePersister").internal(),
        boolean("group.streams.assignor.offload.enable").default("true").cluster_wide().internal(),
        long("internal.metadata.delete.delay.millis").default("60000").internal(),
        int("internal.metadata.log.segment.bytes").internal(),
        int("internal.metadata.max.batch.size.in.bytes").default("8388608").internal(),
        int("kafka.metrics.polling.interval.secs").default("10").at_least(1),
        list("kafka.metrics.reporters").default(""),
        double("log.cleaner.io.buffer.load.factor").default("0.9").cluster_wide(),
        int("log.cleaner.io.buffer.size").default("524288").at_least(0).cluster_wide(),
        int("log.cleaner.threads").default("1").at_least(0).cluster_wide(),
        long("log.initial.task.delay.ms").default("30000").at_least(0).internal(),
        boolean("log.preallocate").default("false").cluster_wide(),
        long("log.segment.delete.delay.ms").default("60000").at_least(0).cluster_wide(),
        list("metric.reporters").default("org.apache.kafka.common.metrics.JmxReporter").cluster_wide(),
        int("metrics.num.samples").default("2").at_least(1),
        string("metrics.recording.level").default("INFO"),
        long("metrics.sample.window.ms").default("30000").at_least(1),
        int("num.io.threads").default("8").at_least(1).cluster_wide(),
        int("num.network.threads").default("3").at_least(1).cluster_wide(),
        int("num.recovery.threads.per.data.dir").default("2").at_least(1).cluster_wide(),
        int("num.replica.alter.log.dirs.threads"),
        int("num.replica.fetchers").default("1").at_least(1).cluster_wide(),
        int("offsets.load.buffer.size").default("5242880").at_least(1),
        int("producer.purgatory.purge.interval.requests").default("1000"),
        int("queued.max.requests").default("500").at_least(1),
        int("replica.socket.receive.buffer.bytes").default("65536"),
        long("server.max.startup.time.ms").default("9223372036854775807").at_least(0).internal(),
        int("share.coordinator.append.linger.ms").default("-1").at_least(-1),
        int("share.coordinator.cached.buffer.max.bytes").default("1048588").at_least(524288).cluster_wide(),
        int("share.coordinator.cold.partition.snapshot.interval.ms").default("300000").at_least(1).internal(),
        int("share.coordinator.load.buffer.size").default("5242880").at_least(1),
        int("share.coordinator.threads").default("1").at_least(1),
        int("share.fetch.purgatory.purge.interval.requests").default("1000"),
        long("socket.connection.setup.timeout.max.ms").default("30000"),
        long("socket.connection.setup.timeout.ms").default("10000"),
        string("ssl.keymanager.algorithm").default("SunX509").per_broker(),
        string("ssl.protocol").default("TLSv1.3").per_broker(),
        string("ssl.secure.random.implementation").per_broker(),
        string("ssl.trustmanager.algorithm").default("PKIX").per_broker(),
        int("transaction.state.log.load.buffer.size").default("5242880").at_least(1),
        long("unclean.leader.election.interval.ms").default("300000").at_least(1).internal(),
        boolean("unstable.api.versions.enable").default("false").internal(),
        boolean("unstable.feature.versions.enable").default("false").internal(),
    ]
    PLUG_INS => [
        class("alter.config.policy.class.name"),
        class("client.quota.callback.class"),
        class("create.topic.policy.class.name"),
        class("principal.builder.class").default("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder").per_broker(),
        class("sasl.client.callback.handler.class"),
        class("sasl.login.class"),
        string("security.providers"),
        class("ssl.engine.factory.class").per_broker(),
        string("ssl.provider").per_broker(),
    ]
    CONNECTION_RATE => [
        int("max.connection.creation.rate").default("2147483647").at_least(0).cluster_wide(),
    ]
    TELEMETRY => [
        int("telemetry.max.bytes").default("1048576").at_least(1),
    ]
    WARM_UPS => [
        int("group.streams.max.warmup.replicas").default("20").at_least(0).internal(),
        int("group.streams.num.warmup.replicas").default("2").at_least(0).internal(),
    ]
    TOPOLOGY_DESCRIPTIONS => [
        class("group.streams.topology.description.plugin.class"),
    ]
    TIERING_PLUG_INS => [
        long("remote.log.index.file.cache.ttl.ms").default("900000").at_least(-1).internal(),
        int("remote.log.manager.follower.thread.pool.size").default("2").at_least(1).cluster_wide(),
        long("remote.log.manager.task.retry.backoff.max.ms").default("30000").at_least(1).internal(),
        long("remote.log.manager.task.retry.backoff.ms").default("500").at_least(1).internal(),
        double("remote.log.manager.task.retry.jitter").default("0.2").check(Check::Fraction(0.5)).internal(),
        int("remote.log.manager.thread.pool.size").default("2").at_least(1),
        string("remote.log.metadata.manager.class.path"),
        string("remote.log.metadata.manager.listener.name").non_empty(),
        string("remote.log.storage.manager.class.path"),
        string("rsm.config.fetch.chunk.cache.get.timeout.ms").internal(),
        string("rsm.config.fetch.chunk.cache.path").internal(),
        string("rsm.config.fetch.chunk.cache.prefetch.max.size").internal(),
        string("rsm.config.fetch.chunk.cache.retention.ms").internal(),
        string("rsm.config.fetch.chunk.cache.thread.pool.size").internal(),
        string("rsm.config.fetch.indexes.cache.get.timeout.ms").internal(),
        string("rsm.config.fetch.indexes.cache.retention.ms").internal(),
        string("rsm.config.fetch.indexes.cache.size").internal(),
        string("rsm.config.fetch.indexes.cache.thread.pool.size").internal(),
        string("rsm.config.fetch.manifest.cache.get.timeout.ms").internal(),
        string("rsm.config.fetch.manifest.cache.retention.ms").internal(),
        string("rsm.config.fetch.manifest.cache.thread.pool.size").internal(),
        string("rsm.config.key.prefix.mask").internal(),
        string("rsm.config.metrics.num.samples").internal(),
        string("rsm.config.metrics.recording.level").internal(),
        string("rsm.config.metrics.sample.window.ms").internal(),
        string("rsm.config.storage.azure.upload.block.size").internal(),
        string("rsm.config.storage.gcs.resumable.upload.chunk.size").internal(),
        string("rsm.config.storage.overwrite.enabled").internal(),
        string("rsm.config.storage.s3.api.call.timeout").internal(),
        string("rsm.config.storage.s3.legacy.md5.plugin.enabled").internal(),
        string("rsm.config.storage.s3.multipart.upload.part.size").internal(),
    ]
    QUOTA_WINDOWS => [
        int("remote.log.manager.copy.quota.window.num").default("11").at_least(1),
        int("remote.log.manager.copy.quota.window.size.seconds").default("1").at_least(1),
        int("remote.log.manager.fetch.quota.window.num").default("11").at_least(1),
        int("remote.log.manager.fetch.quota.window.size.seconds").default("1").at_least(1),
    ]
    TWO_PHASE => [
        boolean("transaction.two.phase.commit.enable").default("false"),
    ]
    CERTIFICATE_CHANGES => [
        boolean("ssl.allow.dn.changes").default("false"),
        boolean("ssl.allow.san.changes").default("false"),
    ]
    TOKEN_CHECKS => [
        class("sasl.oauthbearer.jwt.validator.class").default("org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator").check(Check::BuiltIn(JWT_VALIDATOR)),
        string("sasl.oauthbearer.scope.claim.name").default("scope"),
    ]
    KERBEROS => [
        string("sasl.kerberos.kinit.cmd").default("/usr/bin/kinit").per_broker(),
        long("sasl.kerberos.min.time.before.relogin").default("60000").per_broker(),
        list("sasl.kerberos.principal.to.local.rules").default("DEFAULT").per_broker(),
        string("sasl.kerberos.service.name").per_broker(),
        double("sasl.kerberos.ticket.renew.jitter").default("0.05").per_broker(),
        double("sasl.kerberos.ticket.renew.window.factor").default("0.8").per_broker(),
    ]
    OWN_TOKENS => [
        class("sasl.login.callback.handler.class").check(Check::BuiltIn(TOKEN_LOGIN)),
        int("sasl.login.connect.timeout.ms"),
        int("sasl.login.read.timeout.ms"),
        short("sasl.login.refresh.buffer.seconds").default("300").per_broker(),
        short("sasl.login.refresh.min.period.seconds").default("60").per_broker(),
        double("sasl.login.refresh.window.factor").default("0.8").per_broker(),
        double("sasl.login.refresh.window.jitter").default("0.05").per_broker(),
        long("sasl.login.retry.backoff.max.ms").default("10000"),
        long("sasl.login.retry.backoff.ms").default("100"),
        string("sasl.oauthbearer.assertion.algorithm").default("RS256").check(Check::AnyCase(&["ES256", "RS256"])),
        string("sasl.oauthbearer.assertion.claim.aud"),
        int("sasl.oauthbearer.assertion.claim.exp.seconds").default("300").between(0, 86400),
        string("sasl.oauthbearer.assertion.claim.iss"),
        boolean("sasl.oauthbearer.assertion.claim.jti.include").default("false"),
        int("sasl.oauthbearer.assertion.claim.nbf.seconds").default("60").between(0, 3600),
        string("sasl.oauthbearer.assertion.claim.sub"),
        string("sasl.oauthbearer.assertion.file"),
        string("sasl.oauthbearer.assertion.private.key.file"),
        password("sasl.oauthbearer.assertion.private.key.passphrase"),
        string("sasl.oauthbearer.assertion.template.file"),
        string("sasl.oauthbearer.client.credentials.client.id"),
        password("sasl.oauthbearer.client.credentials.client.secret"),
        class("sasl.oauthbearer.jwt.retriever.class").default("org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever"),
        string("sasl.oauthbearer.scope"),
        string("sasl.oauthbearer.token.endpoint.url"),
    ]
    QUOTA_WINDOWS => [
        int("alter.log.dirs.replication.quota.window.num").default("11").at_least(1),
        int("alter.log.dirs.replication.quota.window.size.seconds").default("1").at_least(1),
        int("replication.quota.window.num").default("11").at_least(1),
        int("replication.quota.window.size.seconds").default("1").at_least(1),
    ]
    SHARE_ASSIGNORS => [
        list("group.share.assignors").default("simple").non_empty(),
    ]
    UNCOMPRESSED => [
        int("offsets.topic.compression.codec").default("0"),
        int("share.coordinator.state.topic.compression.codec").default("0"),
    ]
    LZ4_LEVELS => [
        int("compression.lz4.level").default("9").between(1, 17).cluster_wide(),
    ]
}
