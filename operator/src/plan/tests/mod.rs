//! The planner and the status, against a model of Kubernetes and Kafka.

mod chaos;
mod engines;
mod founding;
mod health;
mod listeners;
mod rolls;
mod volumes;
mod world;
