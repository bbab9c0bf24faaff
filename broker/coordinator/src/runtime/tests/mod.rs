//! The rules of the runtime, tested on a toy coordinator.

mod bench;
mod loads;
mod reads;
mod toy;
mod writes;
