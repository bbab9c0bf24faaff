//! Slower scenarios, in which an operator could lose data or leave a cluster stuck.

mod chart;
mod controls;
mod rolls;
mod volumes;
