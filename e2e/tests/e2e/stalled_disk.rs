//! A data disk that stops answering must not look like a dead node. It needs root, for a loop mount.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use kraftd_e2e::eventually;

/// A small file system of the test's own. Its shell freezes it at a line of input; at the end of input, which comes
/// however the test ends, it thaws and unmounts it.
pub struct Volume(Child);

const VOLUME: &str = r#"
    truncate -s "$2M" "$1.image" && mkfs.ext4 -q "$1.image" && mkdir "$1" && mount -o loop "$1.image" "$1" || exit
    touch "$1.mounted"
    if read -r _; then
        fsfreeze --freeze "$1" && touch "$1.frozen"
        read -r _
        fsfreeze --unfreeze "$1"
        read -r _
    fi
    umount --lazy "$1"
"#;

impl Volume {
    pub fn mount(path: &Path, mebibytes: u32) -> Self {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", VOLUME, "volume"])
            .arg(path)
            .arg(mebibytes.to_string())
            .stdin(Stdio::piped())
            .process_group(0);
        let mut volume = Self(shell.spawn().unwrap());
        eventually("the volume is mounted", || {
            assert_eq!(volume.0.try_wait().unwrap(), None, "this test needs root and loop devices");
            path.with_extension("mounted").exists()
        });
        volume
    }

    fn freeze_or_thaw(&mut self) {
        writeln!(self.0.stdin.as_ref().unwrap()).unwrap();
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        // Waiting closes the input first.
        self.0.wait().unwrap();
    }
}

mod long {
    use std::time::{Duration, Instant};
    use std::{fs, thread};

    use kraftd_e2e::Engine::Kraftd;
    use kraftd_e2e::Roles::Combined;
    use kraftd_e2e::numbered::Load;
    use kraftd_e2e::{Cluster, kcat};

    use super::*;

    #[test]
    fn thirty_seconds_of_stalled_data_writes_fence_no_broker_and_start_no_election() {
        let mut cluster = Cluster::of(3, Kraftd, Combined).prepare();
        let (nodes, mount) = (cluster.brokers(), cluster.directory().join("volume"));
        let mut volume = Volume::mount(&mount, 512);
        for &id in &nodes {
            let node = cluster.node_mut(id);
            let metadata = node.data_dir();
            node.set("metadata.log.dir", metadata.display()).set("log.dirs", mount.join(id.to_string()).display());
        }
        cluster.start_all();
        let topic = cluster.create_topic("numbers", 6, 3, &[("min.insync.replicas", "2")]);
        let mut producer = Load::new(cluster.bootstrap(), "numbers").rate(1000).start();
        producer.wait_for_more(1000);

        // A fenced broker would lose its partitions, which raises their epochs for good.
        let epochs = |cluster: &Cluster| {
            let quorum = cluster.connect_controller(cluster.quorum_leader()).try_describe_quorum().unwrap();
            (quorum.leader_epoch, (0..6).map(|index| cluster.partition(&topic, index).leader_epoch).collect::<Vec<_>>())
        };
        let before = epochs(&cluster);
        volume.freeze_or_thaw();
        eventually("the volume is frozen", || mount.with_extension("frozen").exists());
        let (frozen_at, probe) = (Instant::now(), mount.join("probe"));
        let probe = thread::spawn(|| fs::write(probe, ""));
        while frozen_at.elapsed() < Duration::from_secs(30) {
            cluster.quorum_leader();
            thread::sleep(Duration::from_secs(1));
        }
        assert!(!probe.is_finished(), "the volume took a write");
        volume.freeze_or_thaw();

        producer.wait_for_more(1000);
        assert_eq!(epochs(&cluster), before);
        producer.finish().check(&kcat::read(&cluster.bootstrap(), "numbers"));
    }
}
