//! The names of partitions' directories: `topic-0`, and `topic-0.<32 hex digits>-delete` and the like for the others.

use kraftd_wire::{TopicPartition, Uuid};

const MAX_NAME_LEN: usize = 255;
const UNIQUE_LEN: usize = 32;

/// Why a directory is not the partition's current log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aside {
    Delete,
    /// A copy that is being made on another disk.
    Future,
    /// Not in the metadata, and kept for a person to look at.
    Stray,
}

impl Aside {
    fn suffix(self) -> &'static str {
        match self {
            Self::Delete => "-delete",
            Self::Future => "-future",
            Self::Stray => "-stray",
        }
    }

    /// Whether such a name holds the whole of the topic's.
    pub fn fits(self, name: &TopicPartition) -> bool {
        name.to_string().len() + 1 + UNIQUE_LEN + self.suffix().len() <= MAX_NAME_LEN
    }

    /// A directory name, with the topic cut short if it must be.
    pub fn name(self, name: &TopicPartition, unique: Uuid) -> String {
        let tail = format!("-{}.{:032x}{}", name.partition, unique.0, self.suffix());
        format!("{}{tail}", &name.topic[..name.topic.floor_char_boundary(MAX_NAME_LEN - tail.len())])
    }
}

/// `None` for a directory that is no partition's, such as `lost+found`.
pub fn parse(directory: &str) -> Option<(TopicPartition, Option<Aside>)> {
    let aside = [Aside::Delete, Aside::Future, Aside::Stray].into_iter().find(|it| directory.ends_with(it.suffix()));
    let name = if aside.is_some() { directory.rsplit_once('.')?.0 } else { directory };
    let (topic, partition) = name.rsplit_once('-')?;
    let parsed = TopicPartition::new(topic, partition.parse().ok()?);
    let is_legal =
        !topic.is_empty() && topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    (is_legal && parsed.to_string() == name).then_some((parsed, aside))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back_and_other_directories_are_not_partitions() {
        let name = TopicPartition::new("a.b-delete", 3);
        assert_eq!(parse("a.b-delete-3"), Some((name.clone(), None)));
        assert_eq!(parse(&Aside::Future.name(&name, Uuid(7))), Some((name, Some(Aside::Future))));
        assert_eq!(["lost+found", "-1", "a-01", "a-+1", "a-delete"].map(parse), [const { None }; 5]);
    }

    #[test]
    fn the_longest_topic_can_be_deleted_but_not_moved() {
        let name = TopicPartition::new("t".repeat(249), 10);
        assert_eq!(Aside::Delete.name(&name, Uuid(7)).len(), MAX_NAME_LEN);
        assert!(!Aside::Future.fits(&name));
    }
}
