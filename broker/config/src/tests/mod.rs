mod dynamic;
mod file;
mod forms;
mod providers;
mod samples;
mod table;
mod tiering;
