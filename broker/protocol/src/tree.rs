//! Any message as a tree of named values, for the tools that show stored records.

use bytes::Bytes;
use kraftd_wire::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset, ProducerId, Records, Uuid};

/// A value of a message.
#[derive(Debug, Clone, PartialEq)]
pub enum Tree {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Bytes(Bytes),
    List(Vec<Tree>),
    /// By the names of the structure's own fields.
    Fields(Vec<(&'static str, Tree)>),
}

/// What can be shown as a [`Tree`].
pub trait ToTree {
    /// Leaves out what the bytes at `version` would: fields of other versions, and tagged ones at their defaults.
    fn to_tree(&self, version: i16) -> Tree;
}

macro_rules! leaves {
    ($($($type:ty),* => |$this:ident| $tree:expr;)*) => {$($(
        impl ToTree for $type {
            fn to_tree(&self, _: i16) -> Tree {
                let $this = self;
                $tree
            }
        }
    )*)*};
}

leaves! {
    bool => |this| Tree::Bool(*this);
    i8, i16, u16, i32, u32 => |this| Tree::Integer((*this).into());
    i64 => |this| Tree::Integer(*this);
    BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset, ProducerId => |this| this.0.to_tree(0);
    f64 => |this| Tree::Float(*this);
    String, Uuid => |this| Tree::Text(this.to_string());
    Bytes => |this| Tree::Bytes(this.clone());
    Records => |this| Tree::Text(format!("{} bytes of records", this.len()));
}

impl<T: ToTree> ToTree for Option<T> {
    fn to_tree(&self, version: i16) -> Tree {
        self.as_ref().map_or(Tree::Null, |value| value.to_tree(version))
    }
}

impl<T: ToTree> ToTree for Vec<T> {
    fn to_tree(&self, version: i16) -> Tree {
        Tree::List(self.iter().map(|element| element.to_tree(version)).collect())
    }
}
