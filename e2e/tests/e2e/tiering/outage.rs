//! Tiering to a real S3 server, which falls silent under load.

mod long {
    use kraftd_config::PLUG_IN_BACKENDS;
    use kraftd_e2e::Engine::Kraftd;
    use kraftd_e2e::Roles::Combined;
    use kraftd_e2e::seaweedfs::{self, SeaweedFs};
    use kraftd_e2e::tiering::{EARLIEST_LOCAL, LATEST_TIERED, objects_in, quickly};
    use kraftd_e2e::{Cluster, Port, eventually, records};
    use kraftd_wire::NodeId;

    use crate::tiering::history::{History, value, wait_for_health};

    #[test]
    fn a_silent_store_stalls_no_write_and_leaves_no_orphan() {
        let server = SeaweedFs::start();
        let store = server.store("path");
        let mut cluster = quickly(Cluster::of(3, Kraftd, Combined))
            .set("rlmm.config.remote.log.metadata.topic.replication.factor", 3)
            .set("rsm.config.key.prefix", "path/")
            .set("rsm.config.storage.backend.class", format!("{PLUG_IN_BACKENDS}s3.S3Storage"))
            .set("rsm.config.storage.s3.bucket.name", seaweedfs::BUCKET)
            .set("rsm.config.storage.s3.region", seaweedfs::REGION)
            .set("rsm.config.storage.s3.endpoint.url", server.endpoint())
            .set("rsm.config.storage.s3.api.call.attempt.timeout", 3000)
            .set("rsm.config.storage.aws.checksum.check.enabled", true)
            .set("rsm.config.storage.aws.access.key.id", seaweedfs::ACCESS_KEY)
            .set("rsm.config.storage.aws.secret.access.key", seaweedfs::SECRET_KEY)
            .prepare();
        let http = Port::claim();
        cluster.node_mut(NodeId(1)).serve_http(&http);
        cluster.start_all();
        let mut history = History::create(&cluster, "t");
        let topic = history.topic.clone();
        history.extend(&cluster, 3);
        cluster.reassign(&topic, 0..1, &cluster.brokers());

        // Copies are under way when it falls silent.
        history.write(&cluster, 5);
        server.pause();
        history.write(&cluster, 5);
        wait_for_health(&http, "StoreFailing");
        let local_start = cluster.offset(&topic, 0, EARLIEST_LOCAL);
        assert!(local_start.0 <= cluster.offset(&topic, 0, LATEST_TIERED).0 + 1 && local_start.0 <= 80);
        let first_local = records::decode(&cluster.connect(NodeId(1)).fetch(&topic, 0, local_start).records).remove(0);
        assert!(first_local.value == Some(value(local_start.0 as usize)));

        server.resume();
        history.extend(&cluster, 2);
        history.assert_whole(&cluster);
        wait_for_health(&http, "ok");
        eventually("each closed segment has one copy, and no more is left", || {
            let objects = objects_in(&*store);
            if objects.len() == 14 * 3 { Ok(()) } else { Err(objects) }
        });

        cluster.stop(NodeId(1));
        history.extend(&cluster, 2);
        history.assert_whole(&cluster);
        cluster.delete_topic(&topic);
        eventually("the path is empty", || Some(objects_in(&*store)).filter(|it| !it.is_empty()).map_or(Ok(()), Err));
        assert!(!cluster.node(NodeId(1)).log().contains(seaweedfs::SECRET_KEY));
    }
}
