//! What a log has put on its disk, kept in one small file beside it, so that what goes missing or changes is noticed.
//! Kafka's files alone cannot tell a lost segment from one that compaction has emptied.
//!
//! The name ends in `.deleted`, so Apache Kafka removes the file when it opens the log, and it never outlives changes that
//! it does not know. The name also has the offsets for which the file still speaks. A change that would make some of it
//! untrue first narrows those by a rename, which needs no sync, and the next flush writes a new file.

use std::fmt::Write;
use std::ops::Range;

use kraftd_wire::batch::crc32c;
use kraftd_wire::{LeaderEpoch, Offset};

use crate::aborted::Sums;
use crate::epochs::Epochs;
use crate::error::{LogError, Result};
use crate::folder::Folder;
use crate::segment::Damage;
use crate::walk::GapSum;

/// The file's name while it is being written.
pub(crate) const STAGED_SEALS: &str = "seals-staged.deleted";
const VERSION: &str = "0";
const ALL_OFFSETS: Range<Offset> = Offset(0)..Offset(i64::MAX);

/// What one segment must hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Seal {
    pub base: Offset,
    /// `None` for the active segment while its log is open.
    pub contents: Option<Contents>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Contents {
    pub size: u64,
    /// `None` for a segment that was found, and not written.
    pub gap_sum: Option<GapSum>,
    pub damage: Option<Damage>,
    /// `None` while its aborted transactions are in doubt.
    pub aborted: Option<Sums>,
}

/// What the file says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Seals {
    pub sparse_to: Offset,
    pub is_stale: bool,
    /// The log directory's checkpoint may be too high, since a rebuild takes it back.
    pub cleaned_to: Offset,
    /// The segments below this were closed and synced: it is the base of the last seal, unless the log was cut since.
    pub closed_to: Offset,
    /// The epochs that have synced records. Neither `leader-epoch-checkpoint` nor a batch has a checksum over them.
    pub epochs: Epochs,
    pub segments: Vec<Seal>,
}

impl Seals {
    /// Lines of numbers: the version, the log with its epochs, each segment, and a checksum.
    pub fn encode(&self) -> Vec<u8> {
        let mut text = format!("{VERSION}\n{} {} {}", self.sparse_to, u8::from(self.is_stale), self.cleaned_to);
        for (epoch, start) in self.epochs.starts() {
            let _infallible = write!(text, " {epoch} {start}");
        }
        text.push('\n');
        for seal in &self.segments {
            let mut numbers = vec![seal.base.0];
            if let Some(Contents { size, gap_sum, damage, aborted }) = &seal.contents {
                numbers.extend([
                    *size as i64,
                    gap_sum.map_or(-1, |sum| sum.0.into()),
                    damage.map_or(-1, |it| it as i64),
                ]);
                numbers.push(aborted.as_ref().map_or(-1, |sums| sums.len as i64));
                let blocks = aborted.iter().flat_map(|sums| &sums.blocks);
                numbers.extend(blocks.flat_map(|&(sum, last)| [sum.into(), last.0]));
            }
            let _infallible = writeln!(text, "{}", Vec::from_iter(numbers.iter().map(i64::to_string)).join(" "));
        }
        format!("{text}{}", crc32c(text.as_bytes())).into_bytes()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?;
        let (text, checksum) = text.split_at(text.rfind('\n')? + 1);
        let mut lines = Some(text).filter(|text| checksum.parse() == Ok(crc32c(text.as_bytes())))?.lines();
        lines.next().filter(|&version| version == VERSION)?;
        let mut rows = lines.map(|line| line.split(' ').map(|it| it.parse().ok()).collect::<Option<Vec<i64>>>());
        let log = rows.next()??;
        let (&[sparse_to, is_stale, cleaned_to], starts) = log.split_first_chunk()?;
        let starts = starts.as_chunks().0.iter().map(|&[epoch, start]| (LeaderEpoch(epoch as i32), Offset(start)));
        let segments: Vec<_> = rows.map(|row| Seal::decode(&row?)).collect::<Option<_>>()?;
        let is_sorted = segments.is_sorted_by(|a, b| a.base < b.base);
        let closed_to = segments.last()?.base;
        is_sorted.then_some(Self {
            sparse_to: Offset(sparse_to),
            is_stale: is_stale != 0,
            cleaned_to: Offset(cleaned_to),
            closed_to,
            epochs: Epochs::from_starts(starts),
            segments,
        })
    }

    /// Leaves what is still true once only `span` is as it was.
    fn narrow(&mut self, span: &Range<Offset>) {
        self.closed_to = self.closed_to.min(span.end);
        self.epochs.truncate_end(span.end);
        // Compaction may have been at work below the span.
        self.sparse_to = self.sparse_to.max(span.start.min(self.closed_to)).min(span.end);
        self.segments.retain(|seal| (span.start..=span.end).contains(&seal.base) && !span.is_empty());
        if let Some(cut) = self.segments.last_mut().filter(|_| span.end < ALL_OFFSETS.end) {
            cut.contents = None;
        }
    }
}

impl Seal {
    fn decode(numbers: &[i64]) -> Option<Self> {
        let (&base, rest) = numbers.split_first().filter(|(base, _)| **base >= 0)?;
        let Some((&[size, gap_sum, damage, aborted], blocks)) = rest.split_first_chunk() else {
            return rest.is_empty().then_some(Self { base: Offset(base), contents: None });
        };
        let blocks = blocks.as_chunks().0.iter().map(|&[sum, last]| (sum as u32, Offset(last)));
        let aborted = usize::try_from(aborted).ok().map(|len| Sums { len, blocks: blocks.collect() });
        let contents = Contents {
            size: size.try_into().ok()?,
            gap_sum: gap_sum.try_into().ok().map(GapSum),
            damage: Damage::ALL.into_iter().find(|&it| it as i64 == damage),
            aborted: aborted.filter(Sums::is_consistent),
        };
        Some(Self { base: Offset(base), contents: Some(contents) })
    }
}

/// The name of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SealsName {
    /// Tells the newer of two, which a crash can leave.
    serial: u64,
    span: Range<Offset>,
}

impl SealsName {
    pub fn parse(name: &str) -> Option<Self> {
        let numbers = name.strip_prefix("seals-")?.strip_suffix(".deleted")?.split('-');
        let [serial, from, to] = Vec::from_iter(numbers.map(|it| i64::from_str_radix(it, 16).ok())).try_into().ok()?;
        Some(Self { serial: serial? as u64, span: Offset(from?)..Offset(to?) })
    }

    /// Always as long, so that a rename needs no more room.
    fn path(&self, folder: &Folder) -> std::path::PathBuf {
        folder
            .dir
            .join(format!("seals-{:016x}-{:016x}-{:016x}.deleted", self.serial, self.span.start.0, self.span.end.0))
    }
}

/// The file, and the one that a flush is writing to replace it.
#[derive(Default)]
pub(crate) struct SealsFile {
    name: Option<SealsName>,
    /// The checksum of the contents, while all of them hold.
    current: Option<u32>,
    staged_span: Range<Offset>,
}

impl SealsFile {
    /// Reads the newest of the files that a log's directory has, and removes the others.
    pub fn open(folder: &Folder, mut names: Vec<SealsName>) -> Result<(Self, Option<Seals>)> {
        names.sort_by_key(|name| name.serial);
        let Some(name) = names.pop() else { return Ok((Self::default(), None)) };
        names.iter().try_for_each(|older| folder.remove(&older.path(folder)))?;
        let path = name.path(folder);
        let bytes = folder.disk().read(&path).map_err(LogError::at(&path))?.unwrap_or_default();
        // The serial number leads the contents, so that an older file under this name is not believed.
        let contents = bytes.strip_prefix(format!("{}\n", name.serial).as_bytes());
        let mut seals = contents.and_then(Seals::decode);
        match &mut seals {
            Some(seals) => seals.narrow(&name.span),
            None => tracing::warn!("{} is damaged, so the log's files are taken as they are", path.display()),
        }
        let current = contents.filter(|_| seals.is_some() && name.span == ALL_OFFSETS).map(crc32c);
        Ok((Self { name: Some(name), current, ..Self::default() }, seals))
    }

    pub fn exists(&self) -> bool {
        self.name.is_some()
    }

    /// Has the next flush write the file anew if it no longer holds what was written, and returns whether that is so.
    pub fn doubt_if_changed(&mut self, folder: &Folder) -> Result<bool> {
        let Some((name, written)) = self.name.as_ref().zip(self.current) else { return Ok(false) };
        let path = name.path(folder);
        let bytes = folder.disk().read(&path).map_err(LogError::at(&path))?.unwrap_or_default();
        let found = bytes.strip_prefix(format!("{}\n", name.serial).as_bytes()).map(crc32c);
        self.current = found.filter(|found| *found == written);
        Ok(self.current.is_none())
    }

    /// What a flush must stage for the file to say `seals`, unless it does so already.
    pub fn stage(&mut self, seals: &Seals) -> Option<Vec<u8>> {
        let contents = seals.encode();
        self.staged_span = ALL_OFFSETS;
        let is_news = self.current != Some(crc32c(&contents));
        is_news.then(|| [format!("{}\n", self.next_serial()).into_bytes(), contents].concat())
    }

    fn next_serial(&self) -> u64 {
        self.name.as_ref().map_or(0, |name| (name.serial + 1) & i64::MAX as u64)
    }

    /// Gives the staged file its name.
    pub fn install(&mut self, folder: &Folder, staged: &[u8]) -> Result<()> {
        let name = SealsName { serial: self.next_serial(), span: self.staged_span.clone() };
        folder.rename(&folder.dir.join(STAGED_SEALS), &name.path(folder))?;
        let contents = staged.splitn(2, |&byte| byte == b'\n').nth(1).unwrap_or_default();
        self.current = (name.span == ALL_OFFSETS).then(|| crc32c(contents));
        self.name.replace(name).map_or(Ok(()), |older| folder.remove(&older.path(folder)))
    }

    /// Call this before the segments below `offset` are changed or removed.
    pub fn forget_below(&mut self, folder: &Folder, offset: Offset) -> Result<()> {
        self.narrow(folder, offset..ALL_OFFSETS.end)
    }

    /// Call this before the log is cut at `offset`.
    pub fn forget_from(&mut self, folder: &Folder, offset: Offset) -> Result<()> {
        self.narrow(folder, ALL_OFFSETS.start..offset)
    }

    fn narrow(&mut self, folder: &Folder, to: Range<Offset>) -> Result<()> {
        let within = |span: &Range<Offset>| span.start.max(to.start)..span.end.min(to.end);
        self.staged_span = within(&self.staged_span);
        self.current = None;
        let Some(old) = self.name.clone() else { return Ok(()) };
        let new = SealsName { serial: old.serial, span: within(&old.span) };
        if new == old {
            return Ok(());
        }
        match folder.rename(&old.path(folder), &new.path(folder)) {
            Err(error) if error.is_disk_full() || error.is_missing() => folder.remove(&old.path(folder))?,
            renamed => renamed?,
        }
        self.name = Some(new);
        Ok(())
    }
}
