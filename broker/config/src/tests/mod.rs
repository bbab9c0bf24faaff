mod dynamic;
mod file;
mod forms;
mod samples;
mod table;
