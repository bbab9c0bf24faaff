//! A value for each offset, kept by runs of equal ones, so that memory does not grow with the records.

use std::collections::BTreeMap;
use std::ops::Range;

use kraftd_wire::Offset;

/// By its first offset, each run's end and value. Runs do not overlap, and neighbours that touch differ.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Spans<T>(BTreeMap<Offset, (Offset, T)>);

impl<T> Default for Spans<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Clone + PartialEq> Spans<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The offset after the last run.
    pub fn end(&self) -> Option<Offset> {
        self.0.last_key_value().map(|(_, (end, _))| *end)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Range<Offset>, &T)> {
        self.0.iter().map(|(start, (end, value))| (*start..*end, value))
    }

    /// All of `range`, in order: the parts of runs that lie in it, and the holes between them.
    pub fn pieces(&self, range: Range<Offset>) -> impl Iterator<Item = (Range<Offset>, Option<&T>)> {
        let mut at = range.start;
        std::iter::from_fn(move || {
            if at >= range.end {
                return None;
            }
            let (end, value) = match self.0.range(..=at).next_back() {
                Some((_, (end, value))) if *end > at => (*end, Some(value)),
                _ => (self.0.range(at..).next().map_or(range.end, |(start, _)| *start), None),
            };
            let piece = at..end.min(range.end);
            at = piece.end;
            Some((piece, value))
        })
    }

    pub fn set(&mut self, range: Range<Offset>, value: T) {
        if range.is_empty() {
            return;
        }
        self.split(range.start);
        self.split(range.end);
        self.0.extract_if(range.clone(), |_, _| true).for_each(drop);
        let mut end = range.end;
        if let Some((next_end, _)) = self.0.get(&range.end).filter(|(_, next)| *next == value) {
            end = *next_end;
            self.0.remove(&range.end);
        }
        match self.0.range_mut(..range.start).next_back() {
            Some((_, before)) if before.0 == range.start && before.1 == value => before.0 = end,
            _ => _ = self.0.insert(range.start, (end, value)),
        }
    }

    /// Sets each piece of `range` for which `change` gives a value.
    pub fn update(&mut self, range: Range<Offset>, change: impl Fn(Option<&T>) -> Option<T>) {
        let changes = self.pieces(range).filter_map(|(piece, value)| Some((piece, change(value)?)));
        for (piece, value) in Vec::from_iter(changes) {
            self.set(piece, value);
        }
    }

    pub fn forget_below(&mut self, offset: Offset) {
        self.split(offset);
        self.0.extract_if(..offset, |_, _| true).for_each(drop);
    }

    fn split(&mut self, at: Offset) {
        if let Some((_, run)) = self.0.range_mut(..at).next_back().filter(|(_, (end, _))| *end > at) {
            let rest = run.clone();
            run.0 = at;
            self.0.insert(at, rest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_hold_what_an_array_would_in_the_fewest_runs() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut spans = Spans::default();
            let mut array = [None; 30];
            for _ in 0..12 {
                let start = rng.usize(..30);
                let end = rng.usize(start..=30);
                if rng.u8(..8) == 0 {
                    spans.forget_below(Offset(start as i64));
                    array[..start].fill(None);
                } else {
                    let value = rng.u8(..3);
                    spans.set(Offset(start as i64)..Offset(end as i64), value);
                    array[start..end].fill(Some(value));
                }
                let pieces = spans.pieces(Offset(0)..Offset(30));
                let spelt_out = pieces.flat_map(|(piece, value)| (piece.start.0..piece.end.0).map(move |_| value));
                assert_eq!(Vec::from_iter(spelt_out.map(Option::<&u8>::copied)), array);
                assert_eq!(spans.len(), array.chunk_by(|a, b| a == b).filter(|run| run[0].is_some()).count());
            }
        }
    }
}
