//! Fills a node's volume, and never more than that: some StorageClasses hand out a plain folder of the machine's disk.

use super::{KafkaCluster, text};

/// Writes 64 KiB at a time, and takes it all back unless the volume fills within `$1` of those.
const FILL: &str = r#"
s=x; for _ in 1 2 3 4 5 6 7 8; do s=$s$s$s$s; done
left=$1
while printf %s "$s" >>.ballast; do
  left=$((left - 1))
  if [ $left -lt 0 ]; then rm .ballast; echo unbounded; break; fi
done"#;

impl KafkaCluster {
    /// As another program would. The claim's size must be in `Mi`.
    #[track_caller]
    pub fn fill_volume(&self, node: i64) {
        let claim = self.get(&format!("pvc/data-{}", self.pod(node)));
        let size = text(&claim, "/spec/resources/requests/storage");
        let mebibytes: u32 = size.strip_suffix("Mi").and_then(|it| it.parse().ok()).expect("a small claim, in Mi");
        assert!(
            !self.on_volume(node, &format!("set -- {}{FILL}", mebibytes * 16)).contains("unbounded"),
            "a volume of {size} took more than that. This test needs a StorageClass that keeps to a claim's size"
        );
    }
}
