//! The real object stores, behind [`kraftd_remote::store::Store`].
